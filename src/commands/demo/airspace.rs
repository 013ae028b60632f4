//! The demo's aircraft: a go-around, a slow drag-off, and a jammer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use driftline_operators::time::{self, DAY, MINUTE, SECOND};
use driftline_pipelines::flight::PROFILE;
use driftline_pipelines::flight::simulate::{Aircraft, CENTRE, Craft, Event, Incident, Jammer, Plan};

use super::narrator::say;
use super::network::Network;
use crate::config::Config;

const INTRODUCTION: &str =
    "Now aircraft, at ten minutes a second. `arrival` goes around, a spoofer slowly drags the position of
`cruiser` away, and a jammer comes on among twenty others.
";

pub const PIPELINE: &str = "flight";
pub const JAMMED: &str = "other-";
const CADENCE: time::Time = 4 * SECOND;
const REPORTS_PER_MESSAGE: usize = 15;
const MESSAGE_INTERVAL: Duration = Duration::from_millis(100);

pub struct Airspace {
    pub network: Network,
}

impl Airspace {
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self { network: Network::new(config, PIPELINE, "air-watch")? })
    }

    pub fn run(self) -> Result<()> {
        say(INTRODUCTION)?;
        let start = (time::now() - DAY) / MINUTE * MINUTE;
        let plan = |seed, craft| Plan { start, cadence: CADENCE, ..Plan::new(seed, craft) };
        let drag = Event { at: start + 15 * MINUTE, duration: 3 * MINUTE, what: Incident::Drag(10.0) };
        let jammer = Jammer { centre: CENTRE, radius: 80_000.0, at: start + 22 * MINUTE, duration: 6 * MINUTE };
        let jammed = |seed| (format!("{JAMMED}{seed}"), Plan { jammers: vec![jammer], ..plan(seed, Craft::Airliner) });
        let named = [
            ("arrival".into(), plan(20, Craft::GoAround)),
            ("cruiser".into(), Plan { script: vec![drag], ..plan(21, Craft::Airliner) }),
        ];
        let plans = (0..20).map(jammed).chain(named);
        let mut flying = Vec::from_iter(plans.map(|(name, plan)| (Arc::from(name), Aircraft::new(plan).peekable())));

        let mut publisher = self.network.publisher(self.network.key.clone(), PROFILE.channels, REPORTS_PER_MESSAGE);
        let ((mut outbox, topic), mut until) = (self.network.connect()?, start);
        while !flying.is_empty() {
            until += MINUTE;
            let mut messages = Vec::new();
            for (name, aircraft) in &mut flying {
                while let Some(report) = aircraft.next_if(|report| report.time < until) {
                    messages.extend(publisher.push(name, report.time, &report.values)?);
                }
            }
            messages.extend(publisher.flush()?);
            messages.iter().try_for_each(|message| outbox.send(&topic, &message.stream, &message.bytes))?;
            flying.retain_mut(|(_, aircraft)| aircraft.peek().is_some());
            std::thread::sleep(MESSAGE_INTERVAL);
        }
        outbox.drain()
    }
}
