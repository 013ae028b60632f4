//! The generic pipeline's corpus, and that of any domain which has no recipe of its own.

use driftline_input::{Discovery, usage};
use driftline_operators::domain::{Channel, Domain, Steps};
use driftline_operators::model::ANY_INPUT;
use driftline_pipelines::generic::simulate::Machine;
use driftline_pipelines::generic::{Declared, Generic, NAME};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::corpus::{Corpus, Role};
use crate::progress::Progress;
use crate::records::{Recordings, Split};

const STRIDE: usize = 24;
const READINGS: usize = 12_000;
const CHANNEL_COUNTS: [usize; 12] = [1, 1, 2, 3, 4, 5, 6, 8, 8, 10, 16, 32];

/// A quarter of the machines are held out. The model takes any channels.
pub fn simulated_corpus(machines: usize, seed: u64) -> Corpus {
    let (mut rng, mut progress) = (ChaCha8Rng::seed_from_u64(seed), Progress::new("simulate machines", machines));
    let plan = |_| (*CHANNEL_COUNTS.choose(&mut rng).expect("there are counts"), rng.random());
    let mut training =
        progress.run((0..machines).map(plan).collect(), |(count, seed)| Some(simulate_machine(count, seed)));
    let held_out = training.split_off(machines - machines / 4);
    let source = format!("simulated machines of 1 to 32 channels, with {READINGS} readings each");
    let mut corpus = corpus(NAME, &Generic::default(), source, Split { training, held_out, weights: Vec::new() });
    let unnamed = |(feature, role): (&Channel, &Role)| match role {
        Role::Signal => Channel { name: ANY_INPUT, ..*feature },
        _ => *feature,
    };
    corpus.profile.features = Vec::from_iter(corpus.profile.features.iter().zip(corpus.roles).map(unnamed)).leak();
    corpus
}

/// For the kind of that name. The generic one takes its channels from the files.
pub fn recorded_corpus(name: &'static str, recordings: &Recordings) -> anyhow::Result<Corpus> {
    if recordings.files.is_empty() {
        return Err(usage(format!("the trainer cannot simulate {name} streams"), "give it tables of readings"));
    }
    let mut kind = name.to_owned();
    if name == NAME {
        let discovery = Discovery::of(&recordings.files, &recordings.tables)?;
        eprintln!("{}", discovery.describe());
        let declared = Generic::new(&Declared::all(discovery.channels));
        kind = declared.map_err(|problem| usage(problem, "choose columns with --channel or --ignore"))?.kind();
    }
    let domain = driftline_pipelines::domain(&kind).map_err(anyhow::Error::msg)?;
    Ok(corpus(name, &*domain, recordings.source(), recordings.split(&*domain, STRIDE)?))
}

fn corpus(
    name: &'static str,
    domain: &dyn Domain,
    source: String,
    Split { training, held_out, weights }: Split,
) -> Corpus {
    let profile = domain.profile();
    let role = |feature: &Channel| if feature.name == "observed" { Role::Presence } else { Role::Signal };
    Corpus {
        name,
        source,
        profile,
        verifier: domain.verifier().filter(|verifier| verifier.judges_patterns()),
        roles: Vec::from_iter(profile.features.iter().map(role)).leak(),
        window: 96,
        stride: STRIDE,
        sound_count: training.len(),
        training,
        weights,
        held_out,
        labels: None,
    }
}

fn simulate_machine(count: usize, seed: u64) -> Steps {
    let channels: Vec<_> = (0..count).map(|channel| Declared::named(&channel.to_string())).collect();
    let (mut front_end, mut steps) = (Generic::new(&channels).expect("they differ").front_end(), Steps::default());
    for (time, values) in (0..).zip(Machine::new(seed, count).take(READINGS)) {
        front_end.push(time, &values, &mut steps);
    }
    steps
}
