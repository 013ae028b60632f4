use driftline_operators::domain::{Domain, FleetAlert, Notice, Report, Steps};
use driftline_operators::record::AlertState::{Firing, Resolved};
use driftline_operators::time::{HOUR, MINUTE, SECOND, Time, YEAR};
use driftline_pipelines::flight::Flight;
use driftline_pipelines::flight::geo::{Place, Vector};
use driftline_pipelines::flight::simulate::{Aircraft, CENTRE, Craft, Event, Incident, Jammer, Plan, Route};

const JAMMER: Jammer = Jammer { centre: CENTRE, radius: 80_000.0, at: HOUR, duration: 40 * MINUTE };

/// A flight a minute for three hours; one aircraft's notices after another's.
fn notices(alter: impl Fn(&mut Plan)) -> Vec<Notice> {
    let mut notices = Vec::new();
    for seed in 0..180 {
        let mut plan = Plan { start: seed as Time * MINUTE, cadence: 5 * SECOND, ..Plan::new(seed, Craft::Airliner) };
        alter(&mut plan);
        let mut front_end = Flight.front_end();
        for reading in Aircraft::new(plan) {
            front_end.push(reading.time, &reading.values, &mut Steps::default());
            if let Some(Report::Notice(body)) = front_end.take_report() {
                notices.push(Notice { time: reading.time, stream: format!("flight-{seed}"), body });
            }
        }
    }
    notices
}

fn in_order(notices: &[Notice]) -> Vec<Notice> {
    let mut notices = notices.to_vec();
    notices.sort_by(|a, b| (a.time, &a.stream).cmp(&(b.time, &b.stream)));
    notices
}

/// The overseer is saved and restored after each epoch.
fn alerts(notices: &[Notice], epoch: usize) -> Vec<FleetAlert> {
    let (mut alerts, mut saved) = (Vec::new(), Flight.overseer().unwrap().save());
    for notices in notices.chunks(epoch).chain([&[][..]]) {
        let mut overseer = Flight.overseer().unwrap();
        overseer.restore(&saved).unwrap();
        alerts.extend(overseer.oversee(&in_order(notices), None, notices.is_empty()));
        saved = overseer.save();
    }
    alerts
}

fn place(alert: &FleetAlert) -> Place {
    Place::new(alert.details["latitude"].as_f64().unwrap(), alert.details["longitude"].as_f64().unwrap())
}

#[test]
fn a_jammer_makes_one_alert_however_the_notices_are_cut_or_sorted() {
    let by_aircraft = notices(|plan| plan.jammers.push(JAMMER));
    let found = alerts(&in_order(&by_aircraft), usize::MAX);
    assert_eq!(found.iter().map(|alert| alert.state).collect::<Vec<_>>(), [Firing, Resolved], "{found:?}");
    assert!((JAMMER.at..JAMMER.at + 2 * MINUTE).contains(&found[0].fired), "{found:?}");
    assert!((100 * MINUTE..2 * HOUR).contains(&found[1].time), "{found:?}");
    assert!(place(&found[1]).distance_to(CENTRE) < 40_000.0 && found[1].details["aircraft"].as_u64() > Some(30));
    for epoch in [1, 7, 100] {
        assert_eq!(alerts(&in_order(&by_aircraft), epoch), found, "{epoch}");
        assert_eq!(alerts(&by_aircraft, epoch), found, "{epoch}, by aircraft");
    }
}

#[test]
fn two_jammers_far_apart_make_two() {
    let far = |place: Place| place.moved(Vector::new(0.0, 1_500_000.0));
    let notices = notices(|plan| {
        plan.jammers = vec![JAMMER, Jammer { centre: far(CENTRE), ..JAMMER }];
        if plan.seed / 6 % 2 == 1 {
            plan.route = Route { from: far(plan.route.from), to: far(plan.route.to), ..plan.route };
        }
    });
    let firing: Vec<_> = alerts(&in_order(&notices), 50).into_iter().filter(|alert| alert.state == Firing).collect();
    assert!(firing.len() == 2 && place(&firing[0]).distance_to(place(&firing[1])) > 1_300_000.0, "{firing:?}");
}

#[test]
fn scattered_faults_and_faults_of_altitude_make_none() {
    let notices = notices(|plan| {
        let what = if plan.seed % 7 == 0 { Incident::Freeze } else { Incident::Altitude(500.0) };
        plan.script.push(Event { at: plan.start + 15 * MINUTE, duration: 3 * MINUTE, what });
    });
    assert_eq!(alerts(&in_order(&notices), 50), []);
}

#[test]
fn an_alert_outlasts_one_wrong_clock_and_ends_by_the_wall_clock_if_all_goes_quiet() {
    let mut notices = in_order(&notices(|plan| plan.jammers.push(JAMMER)));
    notices.retain(|notice| notice.time < 80 * MINUTE);
    let (wrong, mut overseer) = (Notice { time: YEAR, ..notices[0].clone() }, Flight.overseer().unwrap());
    let mut states = |notices: &[Notice], minute: Time| -> Vec<_> {
        overseer.oversee(notices, Some(minute * MINUTE), false).iter().map(|alert| alert.state).collect()
    };
    assert_eq!(states(&notices, 80), [Firing]);
    assert_eq!(states(&[wrong], 90), []);
    assert_eq!(states(&[], 115), [Resolved]);
}
