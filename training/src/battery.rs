//! The battery pipeline's corpus: simulated or recorded cells, through the front end that the engine uses.

use driftline_operators::domain::{Domain, Steps};
use driftline_operators::time::SECOND;
use driftline_pipelines::battery::simulate::{Bench, Duty, Event, Incident, Plan};
use driftline_pipelines::battery::{Battery, PROFILE};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::corpus::{Corpus, Labels, Role};
use crate::progress::Progress;
use crate::records::{Recordings, Split};
use crate::sampler::SHORTEST_SERIES;

const STRIDE: usize = 48;
/// The healths at which the early, middle and late stages of life end.
const STAGE_ENDS: [f64; 3] = [0.95, 0.85, 0.8];
/// Each cell is followed until it has this much left.
const LAST_HEALTH: f64 = 0.72;
/// Loggers are often off between one step of a test and the next.
const UNLOGGED_RESTS: f64 = 0.5;

/// Each cell is followed through its life. A quarter of them are held out.
pub fn simulated_corpus(cells: usize, seed: u64) -> Corpus {
    let (mut rng, mut progress) = (ChaCha8Rng::seed_from_u64(seed), Progress::new("simulate cells", cells));
    let mut simulate = |count| -> (Vec<Steps>, Vec<Vec<u8>>) {
        let mut cells = Vec::new();
        while cells.len() < count {
            let plans = (cells.len()..count).map(|_| plan_cell(&mut rng)).collect();
            // One that is too cold for its load gives up at once, and has next to no steps.
            let is_long = |(steps, _): &(Steps, _)| steps.len() >= SHORTEST_SERIES;
            cells.extend(progress.run(plans, |cell| Some(simulate_cell(cell)).filter(is_long)));
        }
        cells.into_iter().unzip()
    };
    let ((held_out, held_out_stages), (training, training_stages)) = (simulate(cells / 4), simulate(cells - cells / 4));
    let labels = Labels { name: "life stages", training: training_stages, held_out: held_out_stages };
    let source = "simulated cells of four chemistries, each through its life".to_owned();
    corpus(source, Split { training, held_out, weights: Vec::new() }, Some(labels))
}

pub fn recorded_corpus(recordings: &Recordings) -> anyhow::Result<Corpus> {
    Ok(corpus(recordings.source(), recordings.split(&Battery, STRIDE)?, None))
}

fn corpus(source: String, Split { training, held_out, weights }: Split, labels: Option<Labels>) -> Corpus {
    Corpus {
        name: "battery",
        source,
        profile: PROFILE,
        verifier: Battery.verifier(),
        roles: &[Role::Signal, Role::Rate, Role::Slow, Role::Interval, Role::Presence],
        // Eight hours of use hold a whole cycle, so a window says more of the cell than of where in a cycle it ends.
        window: 480,
        stride: STRIDE,
        sound_count: training.len(),
        training,
        weights,
        held_out,
        labels,
    }
}

struct Cell {
    plan: Plan,
    has_thermometer: bool,
    logs_rests: bool,
}

fn plan_cell(rng: &mut impl Rng) -> Cell {
    let life = rng.random_range(60..140);
    let mut event = |what, cycles| Event { cycle: rng.random_range(2..life), cycles, what };
    let script = vec![event(Incident::Rest, 1), event(Incident::Rest, 1), event(Incident::Cold, 4)];
    let duty = *[Duty::Steady, Duty::Steady, Duty::Steady, Duty::Drive].choose(rng).expect("there are duties");
    let plan = Plan {
        cadence: rng.random_range(15..50) * SECOND,
        duty,
        rate: rng.random_range(0.4..2.0),
        ambient: rng.random_range(5.0..42.0),
        life: life.into(),
        script,
        ..Plan::new(rng.random())
    };
    Cell { plan, has_thermometer: rng.random_bool(0.7), logs_rests: !rng.random_bool(UNLOGGED_RESTS) }
}

/// Its steps, and its stage of life at each.
fn simulate_cell(Cell { plan, has_thermometer, logs_rests }: Cell) -> (Steps, Vec<u8>) {
    let (mut front_end, mut steps, mut stages) = (Battery.front_end(), Steps::default(), Vec::new());
    for mut reading in Bench::new(plan).take_while(|reading| reading.health > LAST_HEALTH) {
        if !has_thermometer {
            reading.values[2] = f64::NAN;
        }
        if logs_rests || reading.values[1].abs() > 0.01 {
            front_end.push(reading.time, &reading.values, &mut steps);
            stages.resize(steps.len(), STAGE_ENDS.iter().filter(|end| reading.health < **end).count() as u8);
        }
    }
    (steps, stages)
}
