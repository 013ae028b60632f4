use driftline_operators::time::{DAY, SECOND, Time};
use driftline_pipelines::flight::corridors::{Corridor, Survey};
use driftline_pipelines::flight::geo::{Place, direction};
use driftline_pipelines::flight::simulate::{Aircraft, CENTRE, Craft, Event, Incident, Plan, Route, routes};

fn corridors(plans: impl Iterator<Item = Plan>) -> Vec<Corridor> {
    let mut survey = Survey::new(5000.0);
    for mut plan in plans {
        plan.cadence = 10 * SECOND;
        let stream = plan.seed.to_string();
        Aircraft::new(plan).for_each(|reading| survey.push(&stream, reading.time, &reading.values));
    }
    survey.corridors(5)
}

#[test]
fn each_route_is_found_once_with_its_busy_hours() {
    let found = corridors((0..180).map(|seed| {
        let plan = Plan::new(seed, Craft::Airliner);
        Plan { start: seed as Time / 60 * DAY + plan.route.departure(seed), ..plan }
    }));
    for route in routes() {
        let is_near = |end: Option<&[f64; 2]>, airport: Place| {
            end.is_some_and(|end| Place::new(end[1], end[0]).distance_to(airport) < 40_000.0)
        };
        let along: Vec<_> = found
            .iter()
            .filter(|it| is_near(it.path.first(), route.from) && is_near(it.path.last(), route.to))
            .collect();
        let summaries: Vec<_> = found.iter().map(|corridor| &corridor.summary).collect();
        assert!(along.len() == 1 && along[0].flights >= 27 && along[0].days >= 3, "{route:?} {summaries:#?}");
        let holds = |hour: f64| along[0].peak.is_some_and(|peak| (hour as usize + 24 - peak.from_hour) % 24 <= 2);
        assert!(route.busy_hour.map_or(along[0].peak.is_none(), holds), "{}", along[0].summary);
    }
    assert!(found.iter().filter(|corridor| corridor.length_km > 60.0).count() == routes().len());
}

#[test]
fn flights_that_only_cross_or_fail_a_fault_test_make_no_corridor() {
    let crossing = (0..12).map(|seed| {
        let out = 200_000.0 * direction(30.0 * seed as f64);
        let route = Route { from: CENTRE.moved(out), to: CENTRE.moved(-out), busy_hour: None };
        Plan { route, ..Plan::new(seed, Craft::Airliner) }
    });
    assert!(corridors(crossing).is_empty());

    let longest = |script: Vec<Event>| {
        let found =
            corridors((0..8).map(|seed| Plan { script: script.clone(), ..Plan::new(6 * seed, Craft::Airliner) }));
        found.iter().map(|corridor| corridor.length_km).fold(0.0, f64::max)
    };
    let false_speed = Event { at: 600 * SECOND, duration: DAY, what: Incident::Speed(0.2) };
    assert!(longest(vec![]) > 400.0 && longest(vec![false_speed]) < 150.0);
}
