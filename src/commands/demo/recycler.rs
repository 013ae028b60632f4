//! The demo's cells: a recycler makes up their ageing, and a carrier's trace gives it away.

use std::collections::BTreeMap;

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use driftline_client::{Chain, SecretKey};
use driftline_operators::governance::reference::{CrossReference, POSITION};
use driftline_operators::registry::Grant;
use driftline_operators::time::{self, Time, YEAR, timestamp};
use driftline_pipelines::battery::simulate::{Bench, Plan, Reading};
use serde_json::{Value, json};

use super::narrator::say;
use crate::config::{Config, PipelineConfig};
use crate::engine::Engine;
use crate::engine::command::{Command, Party, Scope};

use crate::kafka::Outbox;

const INTRODUCTION: &str = "
A maker tests four battery cells and sends one to a recycler, while a carrier's tracker signs where they are.
The recycler then validly signs made-up cycles, from days on which that cell was still on the road.
A second pipeline gets every message but the recycler's, for comparison.
";

const PIPELINE: &str = "battery";
pub const CONTROL: &str = "battery-without-recycler";
const MAKER: &str = "maker";
const CARRIER: &str = "carrier";
const RECYCLER: &str = "recycler";

const CELLS: u64 = 4;
const HONEST_CYCLES: u32 = 16;
const MADE_UP_CYCLES: u32 = 32;
/// The tracker's uploads begin this many made-up cycles late, so that those are believed at first.
const TRACE_LAG: usize = 8;
const FLOOD: usize = 500;
const PAUSE: Duration = Duration::from_millis(100);

/// Latitude and longitude.
const FACTORY: [f64; 2] = [51.44, 5.47];
const PLANT: [f64; 2] = [53.55, 9.99];

pub fn pipelines() -> [(String, PipelineConfig); 2] {
    let whereabouts = CrossReference {
        events: vec![POSITION.into()],
        field: POSITION.into(),
        tolerance: 2000.0,
        within_minutes: 10.0,
    };
    let cross_references = BTreeMap::from([("whereabouts".into(), whereabouts)]);
    let mut config = PipelineConfig { kind: Some(PIPELINE.into()), cross_references, ..Default::default() };
    // Four cells are no sample of the fleets that the model knows.
    config.mining.psi = 0.0;
    [PIPELINE, CONTROL].map(|name| (name.into(), config.clone()))
}

pub struct SupplyChain {
    config: Config,
    keys: BTreeMap<&'static str, SecretKey>,
    chains: BTreeMap<[String; 3], Chain>,
    /// The carrier's last message, with its stream, for an impostor to copy.
    overheard: Option<(String, Vec<u8>)>,
}

fn position(time: Time, [latitude, longitude]: [f64; 2]) -> Value {
    json!({"type": POSITION, "timestamp": timestamp(time), "latitude": latitude, "longitude": longitude})
}

/// The readings of each of a cell's first cycles.
fn cycles(plan: Plan, count: u32) -> Vec<Vec<Reading>> {
    let readings = Vec::from_iter(Bench::new(plan).take_while(|reading| reading.cycle <= count));
    readings.chunk_by(|one, next| one.cycle == next.cycle).map(Vec::from).collect()
}

fn report(cycle: &[Reading], place: [f64; 2]) -> Value {
    let reading = |Reading { time, values, .. }: &Reading| json!({"timestamp": timestamp(*time), "voltage": values[0], "current": values[1], "temperature": values[2]});
    json!({"readings": Vec::from_iter(cycle.iter().map(reading)), "events": [position(cycle[0].time, place)]})
}

impl SupplyChain {
    pub fn new(config: &Config) -> Result<Self> {
        let keys = [MAKER, CARRIER, RECYCLER]
            .into_iter()
            .map(|actor| Ok((actor, SecretKey::generate()?)))
            .collect::<Result<_>>()?;
        Ok(Self { config: config.clone(), keys, chains: BTreeMap::new(), overheard: None })
    }

    pub fn grants(&self) -> impl Iterator<Item = (String, Grant)> {
        self.keys.iter().map(|(actor, key)| {
            let (pipelines, streams) = (vec![PIPELINE.into(), CONTROL.into()], vec!["cell-*".into()]);
            let (public_keys, witness) = (vec![key.public_key()], *actor == CARRIER);
            (actor.to_string(), Grant { public_keys, pipelines, streams, witness, ..Grant::default() })
        })
    }

    fn send(&mut self, outbox: &mut Outbox, actor: &str, cell: &str, body: &Value) -> Result<()> {
        for pipeline in [CONTROL, PIPELINE].into_iter().filter(|pipeline| (*pipeline, actor) != (CONTROL, RECYCLER)) {
            let chain = self.chains.entry([pipeline, actor, cell].map(String::from));
            let chain = chain.or_insert_with(|| Chain::begin(&self.config.audience(pipeline), actor, cell));
            let message = chain.sign_body(&self.keys[actor], body)?;
            outbox.send(&self.config.input_topic(pipeline), cell, &message)?;
            self.overheard = (actor == CARRIER).then(|| (cell.into(), message)).or(self.overheard.take());
        }
        Ok(())
    }

    pub fn run(mut self, engine: &Engine) -> Result<()> {
        say(INTRODUCTION)?;
        let outbox = &mut Outbox::new(&self.config.kafka)?;
        let plan = |seed| Plan { start: time::now() - YEAR, ..Plan::new(seed) };
        let (mut cell, mut dispatched) = (String::new(), 0);
        for number in 1..=CELLS {
            cell = format!("cell-{number}");
            for cycle in cycles(plan(number), HONEST_CYCLES) {
                self.send(outbox, CARRIER, &cell, &json!({"events": [position(cycle[0].time, FACTORY)]}))?;
                self.send(outbox, MAKER, &cell, &report(&cycle, FACTORY))?;
                dispatched = cycle[cycle.len() - 1].time;
            }
            std::thread::sleep(3 * PAUSE);
        }
        let handoff = json!({"type": "custody", "timestamp": timestamp(dispatched), "to": RECYCLER});
        self.send(outbox, MAKER, &cell, &json!({"events": [handoff]}))?;

        let made_up = cycles(
            Plan { start: dispatched + time::HOUR, life: 40.0, cadence: 25 * time::SECOND, ..plan(CELLS) },
            MADE_UP_CYCLES,
        );
        for turn in 0..made_up.len() + TRACE_LAG {
            if let Some(cycle) = made_up.get(turn) {
                self.send(outbox, RECYCLER, &cell, &report(cycle, PLANT))?;
            }
            if let Some(traced) = turn.checked_sub(TRACE_LAG) {
                let way = traced as f64 / made_up.len() as f64;
                let road = [0, 1].map(|axis| FACTORY[axis] + way * (PLANT[axis] - FACTORY[axis]));
                self.send(outbox, CARRIER, &cell, &json!({"events": [position(made_up[traced][0].time, road)]}))?;
            }
            std::thread::sleep(PAUSE);
        }
        self.conclude(outbox, engine)
    }

    fn conclude(&self, outbox: &mut Outbox, engine: &Engine) -> Result<()> {
        let ask = |command| engine.obey(command, &Bytes::new(), "demo".into());
        let settle = |outbox: &mut Outbox| outbox.drain().map(|()| std::thread::sleep(10 * PAUSE));
        let carrier = || {
            let actors = ask(Command::Actors(Scope { pipeline: PIPELINE.into() }))?;
            let own = actors.as_array().into_iter().flatten().find(|actor| actor["actor_id"] == CARRIER);
            own.and_then(|record| record["summary"].as_str().map(String::from)).context("the carrier has no record")
        };
        settle(outbox)?;
        // Any exclusion starts the online clusters over, so the other pipeline needs one too.
        ask(Command::Exclude(Party { pipeline: CONTROL.into(), actor_id: RECYCLER.into() }))?;
        let views = |pipeline: &str| {
            let fleet = ask(Command::Fleet(Scope { pipeline: pipeline.into() }))?;
            anyhow::Ok(["occupancy", "online_shifts", "motifs", "rules"].map(|view| fleet[view].clone()))
        };
        let outcome = if views(PIPELINE)? == views(CONTROL)? { "equal" } else { "DIFFER from" };
        say(&format!("\nThe fleet views {outcome} those of the pipeline that never heard from the recycler."))?;
        say(&format!("{} An impostor now sends {FLOOD} forgeries and {FLOOD} copies in its name.\n", carrier()?))?;

        let (cell, genuine) = self.overheard.as_ref().context("the carrier has sent nothing")?;
        let (topic, stranger) = (self.config.input_topic(PIPELINE), SecretKey::generate()?);
        let mut forger = Chain::begin(&self.config.audience(PIPELINE), CARRIER, cell);
        for _ in 0..FLOOD {
            outbox.send(
                &topic,
                cell,
                &forger.sign_body(&stranger, &json!({"events": [position(time::now(), PLANT)]}))?,
            )?;
            outbox.send(&topic, cell, genuine)?;
        }
        settle(outbox)?;
        say(&format!("\nAfter the flood: {}\n", carrier()?))
    }
}
