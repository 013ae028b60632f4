//! A corpus from the user's own tables and messages.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use driftline_client::{Decoder, Message, Readings, Seal};
use driftline_input::records::Trust;
use driftline_input::{Files, Item, TableOptions, usage};
use driftline_operators::domain::{Domain, Steps};
use driftline_operators::registry::Registry;
use rayon::prelude::*;

use crate::sampler::SHORTEST_SERIES;

/// The starting baseline is measured on held-out series, and wants about 150 windows of one.
const HELD_OUT_STRIDES: usize = 163;

#[derive(clap::Args)]
pub struct Recordings {
    /// Tables of readings, or JSON Lines of messages, as for `driftline replay` [default: simulated streams]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Weight each message by the last `trust` record of its actor in this file. With none, the weight is 1
    #[arg(long, value_name = "FILE", requires = "files")]
    trust: Option<PathBuf>,
    /// Leave out messages whose signature does not hold under this key registry
    #[arg(long, value_name = "FILE", requires = "files")]
    keys: Option<PathBuf>,
    #[command(flatten)]
    pub tables: TableOptions,
}

pub struct Split {
    pub training: Vec<Steps>,
    pub held_out: Vec<Steps>,
    /// As in a corpus.
    pub weights: Vec<Vec<f32>>,
}

/// One stream, with the weight of each reading.
#[derive(Default)]
struct Weighted {
    readings: Readings,
    weights: Vec<f32>,
}

impl Weighted {
    fn push(&mut self, time: i64, values: &[f64], weight: f32) {
        self.readings.push(time, values);
        self.weights.push(weight);
    }

    /// Its steps, each with the weight of the reading that completed it. Of two readings for one time, the weightier
    /// stands.
    fn steps(&self, domain: &dyn Domain) -> (Steps, Vec<f32>) {
        let mut rows: Vec<_> = self.readings.iter().zip(&self.weights).collect();
        rows.sort_by(|((time, _), weight), ((other, _), rival)| time.cmp(other).then(rival.total_cmp(weight)));
        rows.dedup_by_key(|((time, _), _)| *time);
        let (mut front_end, mut steps, mut weights) = (domain.front_end(), Steps::default(), Vec::new());
        for ((time, values), weight) in rows {
            front_end.push(time, values, &mut steps);
            weights.resize(steps.len(), *weight);
        }
        (steps, weights)
    }
}

impl Recordings {
    /// How a manifest names these files.
    pub fn source(&self) -> String {
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let trust = self.trust.as_ref().map(|path| format!(", weighted by the trust in {}", name(path)));
        format!("the files {}{}", self.files.iter().map(name).collect::<Vec<_>>().join(", "), trust.unwrap_or_default())
    }

    /// Each stream of the files, through the domain's front end. Readings may come in any order.
    pub fn split(&self, domain: &dyn Domain, stride: usize) -> anyhow::Result<Split> {
        let mut series = Vec::new();
        let streams = self.read(domain)?.into_par_iter().map(|(stream, readings)| (stream, readings.steps(domain)));
        for (stream, (steps, weights)) in streams.collect::<Vec<_>>() {
            if steps.len() >= SHORTEST_SERIES {
                series.push((steps, weights));
            } else {
                eprintln!("note: stream {stream} is left out: it gives {} steps of {SHORTEST_SERIES}", steps.len());
            }
        }
        split(series, (HELD_OUT_STRIDES * stride).max(SHORTEST_SERIES))
    }

    /// Readings of weight 0 are dropped here, so that not even a front end learns from them.
    fn read(&self, domain: &dyn Domain) -> anyhow::Result<BTreeMap<Arc<str>, Weighted>> {
        let (trust, registry) = (Trust::read(self.trust.as_slice())?, self.keys.as_deref().map(load_keys).transpose()?);
        let (channels, wants_seals) = (domain.profile().channels, self.trust.is_some() || self.keys.is_some());
        let names: Vec<_> = channels.iter().map(|channel| channel.name).collect();
        let (mut streams, mut decoder) = (BTreeMap::<Arc<str>, Weighted>::new(), Decoder::default());
        let (mut refused, mut actors) = (0, BTreeMap::<(String, String), (f64, usize)>::new());

        let mut take_message = |line: &[u8], streams: &mut BTreeMap<Arc<str>, Weighted>| {
            let message = decoder.decode(line).ok()?;
            let (stream, readings, mut weight) = (message.stream().ok()?, message.readings(&names).ok()?, 1.0);
            if wants_seals {
                let seal = message.seal().ok().filter(|seal| holds(&message, seal, stream, registry.as_ref()))?;
                weight = trust.weight(pipeline_of(&seal), seal.actor_id);
                actors.entry((seal.actor_id.into(), seal.audience.into())).or_insert((weight, 0)).1 +=
                    readings.times.len();
            }
            if weight > 0.0 {
                let stream = streams.entry(stream.into()).or_default();
                readings.iter().for_each(|(time, values)| stream.push(time, values, weight as f32));
            }
            Some(())
        };
        let assumptions = Files { paths: &self.files, channels, options: &self.tables }.read(|_, line, item| {
            match item {
                Item::Message => refused += usize::from(take_message(line, &mut streams).is_none()),
                _ if wants_seals => {
                    return Err(usage(
                        "a table names no actors",
                        "give signed messages, or leave out --trust and --keys",
                    ));
                }
                Item::Row(row) => streams.entry(row.stream.into()).or_default().push(row.time, row.values, 1.0),
                Item::BadRow(_) => refused += 1,
            }
            Ok(())
        })?;

        assumptions.iter().for_each(|assumption| eprintln!("note: {assumption}"));
        if refused > 0 {
            eprintln!("note: {refused} lines are refused; `driftline replay` says why");
        }
        for ((actor, audience), (weight, readings)) in actors {
            eprintln!("note: {readings} readings of {actor} for {audience} have weight {weight}");
        }
        if self.trust.is_some() && self.keys.is_none() {
            eprintln!("note: without --keys, a message may claim the name of any actor");
        }
        Ok(streams)
    }
}

fn load_keys(path: &Path) -> anyhow::Result<Registry> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    let registry = text.and_then(|text| Registry::parse(text.trim_start_matches('\u{feff}')));
    registry.map_err(|problem| usage(format!("{}: {problem}", path.display()), "give --keys the engine's key registry"))
}

fn pipeline_of<'a>(seal: &Seal<'a>) -> &'a str {
    seal.audience.rsplit('/').next().unwrap_or_default()
}

fn holds(message: &Message, seal: &Seal, stream: &str, registry: Option<&Registry>) -> bool {
    let is_signed = |registry: &Registry| {
        let actor = registry.actor(seal.actor_id).filter(|actor| actor.may_hold(pipeline_of(seal), stream));
        actor.is_some_and(|actor| actor.grant.public_keys.iter().any(|key| seal.claim(key).holds()))
    };
    message.hash_matches(seal) && registry.is_none_or(is_signed)
}

/// Holds out every fourth stream that is long enough or, where there are few, the last quarter of each.
fn split(series: Vec<(Steps, Vec<f32>)>, shortest_held_out: usize) -> anyhow::Result<Split> {
    let mut split = Split { training: Vec::new(), held_out: Vec::new(), weights: Vec::new() };
    let has_many = series.iter().filter(|(steps, _)| steps.len() >= shortest_held_out).count() >= 4;
    let mut long_ones = 0;
    for (mut steps, mut weights) in series {
        let is_long = steps.len() >= shortest_held_out;
        long_ones += usize::from(is_long);
        if has_many && is_long && long_ones % 4 == 0 {
            split.held_out.push(steps);
            continue;
        }
        if !has_many && steps.len() >= SHORTEST_SERIES + shortest_held_out {
            let (width, kept) =
                (steps.features.len() / steps.len(), steps.len() - shortest_held_out.max(steps.len() / 4));
            let (features, quality) = (steps.features.split_off(kept * width), steps.quality.split_off(kept));
            split.held_out.push(Steps { features, quality });
        }
        weights.truncate(steps.len());
        split.weights.push(weights);
        split.training.push(steps);
    }
    if split.weights.iter().flatten().all(|weight| *weight == 1.0) {
        split.weights.clear();
    }
    if split.held_out.is_empty() {
        let wanted = SHORTEST_SERIES + shortest_held_out;
        let remedy = format!("give one stream of {wanted} encoder steps, or four of {shortest_held_out}");
        return Err(usage("the files hold too little to train on and to test on", remedy));
    }
    Ok(split)
}

#[cfg(test)]
mod tests {
    use driftline_operators::domain::Quality;

    use super::*;

    #[test]
    fn each_stretch_of_a_stream_keeps_the_weight_of_its_actor() {
        let mut stream = Weighted::default();
        for (minutes, weight) in [(100..200, 0.5), (0..110, 1.0)] {
            minutes.for_each(|minute| stream.push(minute * 60_000_000, &[3.7, 0.0, 25.0], weight));
        }
        let (steps, weights) = stream.steps(&driftline_pipelines::battery::Battery);
        assert_eq!((steps.len(), weights), (199, [vec![1.0; 109], vec![0.5; 90]].concat()));
    }

    #[test]
    fn holds_out_whole_streams_if_there_are_many_and_their_ends_if_not() {
        let lengths = |lengths: &[usize]| {
            let series = |&length: &usize| {
                (Steps { features: vec![0.0; 3 * length], quality: vec![Quality::Observed; length] }, vec![1.0; length])
            };
            let Split { training, held_out, .. } = split(lengths.iter().map(series).collect(), 3900).ok()?;
            Some([training, held_out].map(|part| part.iter().map(|steps| steps.features.len() / 3).collect::<Vec<_>>()))
        };
        assert_eq!(lengths(&[40_000, 2000]), Some([vec![30_000, 2000], vec![10_000]]));
        assert_eq!(lengths(&[8001, 2000, 8002, 8003, 8004]), Some([vec![8001, 2000, 8002, 8003], vec![8004]]));
        assert_eq!(lengths(&[5000, 5000]), None);
    }
}
