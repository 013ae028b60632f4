use std::collections::BTreeMap;

use driftline_operators::feed::Input;
use driftline_operators::fleet::FLEET_WINDOWS;
use driftline_operators::order::{Action, Order};
use driftline_operators::output::Output;
use driftline_operators::record::Kind;
use driftline_operators::time::{DAY, HOUR, MINUTE, timestamp};
use driftline_pipelines::tide::Tide;
use driftline_pipelines::tide::simulate::{Event, Gauge, Incident};
use serde_json::{Value, json};

use crate::rig::{Rig, START, feed_of, setup};

/// Eleven gauges for 80 days, a quarter of a day to a message.
fn messages() -> Vec<Vec<u8>> {
    let event = |what, day| Event { at: START + day * DAY, duration: 30 * HOUR, what };
    let script = vec![event(Incident::Surge, 39), event(Incident::Stuck, 55)];
    let mut gauges: Vec<_> = (0..11).map(|seed| Gauge::new(seed, START, 15 * MINUTE, script.clone())).collect();
    let message = |turn: usize| {
        let readings = gauges[turn % 11].by_ref().take(24);
        let readings: Vec<_> =
            readings.map(|reading| json!({"timestamp": timestamp(reading.time), "level": reading.values[0]})).collect();
        json!({"stream": format!("gauge-{}", turn % 11), "readings": readings}).to_string().into()
    };
    (0..11 * 4 * 80).map(message).collect()
}

/// `restart` gives the number of workers to go on with, from saved streams, after an epoch.
fn run(
    messages: &[Vec<u8>],
    epoch_size: usize,
    (workers, serialise): (usize, bool),
    restart: fn(usize) -> Option<usize>,
) -> Output {
    let setup = setup(Tide, None);
    let (mut rig, mut all) = (Rig::new(&setup, workers, serialise), Output::default());
    for (number, epoch) in messages.chunks(epoch_size).enumerate() {
        let mut output = rig.run(Input { freeze: restart(number).is_some(), ..feed_of(epoch) });
        if let Some(workers) = restart(number) {
            let restore = output.frozen.drain(..).map(|stream| Order {
                pipeline: 0,
                stream: stream.name.clone(),
                action: Action::Restore(stream.save().into()),
            });
            rig = Rig::new(&setup, workers, false);
            assert_eq!(rig.run(Input { orders: restore.collect(), ..Input::default() }).replies, []);
        }
        all.absorb(output);
    }
    all.absorb(rig.run(Input { last: true, ..feed_of(&[]) }));
    all.sort();
    all
}

#[test]
fn nothing_depends_on_workers_serialisation_restarts_or_where_epochs_end() {
    let messages = messages();
    let plain = run(&messages, 97, (1, false), |_| None);
    assert!(plain.records.iter().filter(|record| record.kind == Kind::Job).count() > 22);
    let others = [
        run(&messages, 97, (2, false), |_| None),
        run(&messages, 97, (4, true), |_| None),
        run(&messages, 97, (2, false), |epoch| (epoch % 6 == 0).then_some(1 + epoch % 5)),
    ];
    for other in others {
        assert!(other.records == plain.records && other.fleet == plain.fleet);
    }
    assert!(run(&messages, 1000, (3, false), |_| None).records == plain.records);
}

#[test]
fn fleet_occupancy_is_a_count_of_each_stream_s_latest_sound_windows() {
    let output = run(&messages(), 200, (3, false), |_| None);
    let mut clusters = BTreeMap::<_, Vec<_>>::new();
    for record in output.records.iter().filter(|record| record.kind == Kind::Score) {
        let score: Value = serde_json::from_str(&record.json).unwrap();
        clusters
            .entry(&record.stream)
            .or_default()
            .extend(score["cluster"].as_u64().filter(|_| score["suspect"] == false));
    }
    let fleet = output.fleet.unwrap();
    let mut counted = vec![0; fleet.occupancy.len()];
    for clusters in clusters.values() {
        assert!(clusters.len() > FLEET_WINDOWS, "some must have been retracted");
        clusters.iter().rev().take(FLEET_WINDOWS).for_each(|cluster| counted[*cluster as usize] += 1);
    }
    assert_eq!(fleet.occupancy, counted);
    assert!(fleet.shifts(&crate::rig::model().codebook).any(|shift| shift > 0.01));
}
