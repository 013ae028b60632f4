use driftline_pipelines::flight::simulate::{Aircraft, Craft, Plan};
use driftline_pipelines::flight::{ALTITUDE, ON_GROUND, VERTICAL_RATE};

#[test]
fn every_flight_takes_off_and_lands_within_two_hours() {
    for (craft, seed) in Craft::ALL.into_iter().flat_map(|craft| (0..24).map(move |seed| (craft, seed))) {
        let plan = Plan::new(seed, craft);
        let readings: Vec<_> = Aircraft::new(plan.clone()).collect();
        let most = |channel: usize| readings.iter().map(|reading| reading.values[channel]).fold(0.0, f64::max);
        let last = readings.last().unwrap();
        assert!((300..7200).contains(&readings.len()), "{craft:?} {seed}: {} s", readings.len());
        assert!(most(ALTITUDE) > 25.0 && last.values[ON_GROUND] == 1.0, "{craft:?} {seed}");
        assert_eq!(most(VERTICAL_RATE) > 100.0, craft == Craft::Parabolas, "{craft:?} {seed}");
        if !matches!(craft, Craft::Glider | Craft::Drone) {
            assert!(last.place.distance_to(plan.route.to) < 3000.0, "{craft:?} {seed}");
        }
    }
}
