//! The supply forecast. For the full backtest, run the ignored test with `--nocapture`.

use driftline_operators::domain::{Domain, Report, Steps};
use driftline_operators::time::{DAY, HOUR, SECOND, Time, timestamp};
use driftline_pipelines::battery::Battery;
use driftline_pipelines::battery::simulate::{Bench, Duty, Event, Incident, Plan};
use driftline_pipelines::battery::supply::{Answer, Assessment, Census, Demand, forecast};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

fn at(time: Time, mut fields: Value) -> Assessment {
    fields["time"] = json!(timestamp(time));
    serde_json::from_value(fields).unwrap()
}

/// A used cell of 2 Ah, that loses 0.05% a cycle and ends at time 0 with this health.
fn steady(health: f64, cycles: i64, pace: Time) -> Vec<Assessment> {
    let assessment = |ago: i64| {
        let health = health + 0.0005 * ago as f64;
        let grade = ["reuse", "refurbish", "remanufacture"][usize::from(health < 0.9) + usize::from(health < 0.8)];
        let capacity = 2.0 * health;
        let fields = json!({"cycle": 200 - ago, "capacity_ah": capacity, "capacity_interval_ah": [capacity, capacity],
            "health": health, "disposition": grade});
        at(-ago * pace, fields)
    };
    (0..cycles).rev().map(assessment).collect()
}

fn days(cells: Vec<Vec<Assessment>>) -> [f64; 3] {
    let Answer::After(wait) = forecast(cells, Demand::Cells(1), 0).answer else { panic!("it has no date") };
    [wait.least, wait.likely, wait.most].map(|wait| wait / DAY as f64)
}

#[test]
fn the_date_follows_fade_pace_and_uncertainty() {
    let [least, daily, most] = days(vec![steady(0.95, 50, DAY)]);
    assert!((daily - 102.0).abs() < 10.0 && least < 70.0 && most > 150.0, "{least} {daily} {most}");
    assert!((days(vec![steady(0.95, 50, 6 * HOUR)])[1] - daily / 4.0).abs() < 1e-6);
    assert!(days(vec![steady(0.92, 50, DAY)])[1] < 0.5 * daily);
    let mut vague = steady(0.95, 50, DAY);
    vague[49].capacity_interval_ah = [1.75, 2.05];
    let [sooner, _, later] = days(vec![vague]);
    assert!(sooner < 0.7 * least && later > most);
}

#[test]
fn order_repeats_an_earlier_baseline_and_a_late_rating_change_nothing() {
    let plain = steady(0.95, 50, DAY);
    let earlier = steady(0.7, 30, DAY).into_iter().map(|old| Assessment { time: old.time - 60 * DAY, ..old });
    let muddled = plain.iter().rev().chain(&plain).copied().chain(earlier).collect();
    let rated_late = plain.iter().map(|sound| {
        let reference = if sound.cycle < 180 { 1.0 } else { 2.0 };
        Assessment { health: sound.health * 2.0 / reference, reference_capacity_ah: Some(reference), ..*sound }
    });
    assert_eq!([days(vec![muddled]), days(vec![rated_late.collect()])], [days(vec![plain]); 2]);
}

#[test]
fn each_answer_has_its_range_of_demand() {
    let idle = steady(0.95, 50, DAY).into_iter().map(|old| Assessment { time: old.time - 90 * DAY, ..old }).collect();
    let fleet = [steady(0.85, 50, DAY), steady(0.95, 50, DAY), steady(0.99, 3, DAY), idle, steady(0.75, 50, DAY)];
    let answer = |demand| match forecast(fleet.clone(), demand, 0).answer {
        Answer::After(_) => None,
        other => Some(other),
    };
    let expected = [Some(Answer::Met), None, Some(Answer::Unknown), Some(Answer::Never)];
    assert_eq!([1, 2, 4, 5].map(|cells| answer(Demand::Cells(cells))), expected);
    // The cell in stock has 1.7 Ah, and each that comes will have 1.8.
    assert_eq!([1.69, 3.49, 3.51, 7.11].map(|amount| answer(Demand::AmpereHours(amount))), expected);
    let census = Census { in_stock: 1, fading: 1, too_new: 1, idle: 1, past_refurbishing: 1 };
    assert_eq!(forecast(fleet, Demand::Cells(1), 0).census, census);
}

/// A simulated cell's assessments, until it is taken out of use for refurbishing.
fn until_graded(plan: Plan) -> Vec<Assessment> {
    let (mut front_end, mut assessments) = (Battery.front_end(), Vec::new());
    for reading in Bench::new(plan).take_while(|reading| reading.health > 0.7) {
        front_end.push(reading.time, &reading.values, &mut Steps::default());
        while let Some(report) = front_end.take_report() {
            let Report::Assessment(fields) = report else { continue };
            let is_graded = fields["disposition"] != "reuse";
            assessments.push(at(reading.time, fields));
            if is_graded {
                return assessments;
            }
        }
    }
    panic!("it was never graded")
}

/// Its cells differ in chemistry, life, load, warmth, start and pauses, around what is usual for the fleet.
fn fleet(seed: u64, cells: usize, duty: Duty) -> Vec<Vec<Assessment>> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (life, rests_apart) = (rng.random_range(200.0..900.0), rng.random_range(30..300));
    let cell = |_| {
        let rests = (rng.random_range(2..rests_apart)..2000).step_by(rests_apart as usize);
        until_graded(Plan {
            script: rests.map(|cycle| Event { cycle, cycles: 1, what: Incident::Rest }).collect(),
            start: rng.random_range(0..3 * DAY),
            cadence: 60 * SECOND,
            duty,
            rate: rng.random_range(0.4..1.2),
            ambient: rng.random_range(18.0..35.0),
            life: life * rng.random_range(0.6..1.5),
            ..Plan::new(rng.random())
        })
    };
    (0..cells).map(cell).collect()
}

/// For demands of a quarter, a half and three quarters of each fleet, cut at this share of the time to meet them: the
/// median error as a share of the wait, the share that are early, and the shares of dates and stocks in their intervals.
fn backtest(fleets: &[Vec<Vec<Assessment>>], cut: f64) -> [f64; 4] {
    let (mut errors, mut dates, mut stocks) = (Vec::new(), Vec::new(), Vec::new());
    for (fleet, quarters) in fleets.iter().flat_map(|fleet| (1..4).map(move |quarters| (fleet, quarters))) {
        let mut graded: Vec<_> = fleet.iter().map(|cell| cell[cell.len() - 1].time).collect();
        graded.sort();
        let demand = fleet.len() * quarters / 4;
        let (truth, now) = (graded[demand - 1], (cut * graded[demand - 1] as f64) as Time);
        let seen = fleet.iter().map(|cell| cell.iter().copied().filter(|seen| seen.time <= now).collect());
        let forecast = forecast(seen, Demand::Cells(demand as u64), now);
        let wait = (truth - now) as f64;
        // No date is a miss.
        let found = if let Answer::After(found) = forecast.answer { Some(found) } else { None };
        errors.push(found.map_or(f64::INFINITY, |found| found.likely / wait - 1.0));
        dates.push(found.is_some_and(|found| (found.least..=found.most).contains(&wait)));
        stocks.extend(forecast.stock_by_date.iter().map(|(time, stock)| {
            (stock.least..=stock.most).contains(&(graded.partition_point(|graded| graded <= time) as f64))
        }));
    }
    errors.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    let share = |held: Vec<bool>| held.iter().filter(|held| **held).count() as f64 / held.len() as f64;
    [
        errors[errors.len() / 2].abs(),
        share(errors.iter().map(|error| *error < 0.0).collect()),
        share(dates),
        share(stocks),
    ]
}

#[test]
fn fleets_cut_halfway_get_dates_that_hold() {
    let fleets: Vec<_> = (0..4).map(|seed| fleet(seed, 12, Duty::Steady)).collect();
    let [error, _, dates, stocks] = backtest(&fleets, 0.5);
    assert!(error < 0.5 && dates > 0.7 && stocks > 0.7, "{error} {dates} {stocks}");
}

#[test]
#[ignore = "takes 20 s"]
fn full_backtest() {
    for (duty, count) in [(Duty::Steady, 30), (Duty::Glimpsed, 10)] {
        let fleets: Vec<_> = (200..200 + count).map(|seed| fleet(seed, 24, duty)).collect();
        for cut in [0.25, 0.5, 0.75] {
            let [error, early, dates, stocks] = backtest(&fleets, cut);
            println!(
                "{duty:?}, cut at {cut}: error {error:.2}, early {early:.2}, held: {dates:.2} of dates, {stocks:.2} of stocks"
            );
            assert!(error < 0.6 && dates > 0.75);
        }
    }
}
