//! The tide pipeline's corpus: simulated or recorded gauges, through the front end that the engine uses.

use driftline_operators::domain::{Domain, Steps};
use driftline_operators::time::{DAY, HOUR, Time, YEAR};
use driftline_pipelines::tide::simulate::{Event, Gauge, Incident};
use driftline_pipelines::tide::{PROFILE, Tide};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::corpus::{Corpus, Role};
use crate::progress::Progress;
use crate::records::{Recordings, Split};

const STRIDE: usize = 24;
const YEARS: Time = 4;
const MEAN_TIME_BETWEEN_INCIDENTS: Time = 40 * DAY;
/// Each with its longest duration. Faults last for weeks, so that they give the long horizons something to predict.
const INCIDENTS: [(Incident, Time); 7] = [
    (Incident::Surge, 3 * DAY),
    (Incident::Stuck, 3 * DAY),
    (Incident::Spikes, 3 * DAY),
    (Incident::Offset, 30 * DAY),
    (Incident::Noise, 30 * DAY),
    (Incident::Gain, 30 * DAY),
    (Incident::Clock, 30 * DAY),
];

/// A quarter of the gauges are held out, and another quarter meet storms and faults.
pub fn simulated_corpus(gauges: usize, seed: u64) -> Corpus {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut progress = Progress::new("simulate gauges", gauges);
    let mut simulate = |count, eventful| {
        progress.run((0..count).map(|_| plan_gauge(eventful, &mut rng)).collect(), |plan| Some(simulate_gauge(plan)))
    };
    let quarter = gauges / 4;
    let (held_out, eventful) = (simulate(quarter, false), simulate(quarter, true));
    let sound = simulate(gauges - 2 * quarter, false);
    let (source, sound_count) = (format!("simulated tide gauges, read hourly for {YEARS} years each"), sound.len());
    let training = sound.into_iter().chain(eventful).collect();
    corpus(source, sound_count, Split { training, held_out, weights: Vec::new() })
}

/// The user's own gauges. The fault tests keep what they suspect out of the codebook.
pub fn recorded_corpus(recordings: &Recordings) -> anyhow::Result<Corpus> {
    let split = recordings.split(&Tide, STRIDE)?;
    Ok(corpus(recordings.source(), split.training.len(), split))
}

fn corpus(source: String, sound_count: usize, Split { training, held_out, weights }: Split) -> Corpus {
    let roles = &[Role::Signal, Role::Slow, Role::Presence];
    Corpus {
        name: "tide",
        source,
        profile: PROFILE,
        verifier: Tide.verifier(),
        roles,
        window: 168,
        stride: STRIDE,
        sound_count,
        training,
        weights,
        held_out,
        labels: None,
    }
}

/// Its seed, its start and its incidents.
type Plan = (u64, Time, Vec<Event>);

fn plan_gauge(eventful: bool, rng: &mut impl Rng) -> Plan {
    // Starts are spread over the 18.6-year cycle of the Moon's node, which modulates the tide.
    let start = rng.random_range(0..19 * YEAR / HOUR) * HOUR;
    let end = start + YEARS * YEAR;
    let incidents = if eventful { (end - start) / MEAN_TIME_BETWEEN_INCIDENTS } else { 0 };
    let incident = |_| {
        let (what, longest) = *INCIDENTS.choose(rng).expect("there are incidents");
        Event { at: rng.random_range(start..end), duration: rng.random_range(12 * HOUR..longest), what }
    };
    let script = (0..incidents).map(incident).collect();
    (rng.random(), start, script)
}

fn simulate_gauge((seed, start, script): Plan) -> Steps {
    let (mut front_end, mut steps) = (Tide.front_end(), Steps::default());
    for reading in Gauge::new(seed, start, HOUR, script).take_while(|reading| reading.time < start + YEARS * YEAR) {
        front_end.push(reading.time, &reading.values, &mut steps);
    }
    steps
}
