//! The demo's gauges, and the forger.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use driftline_client::SecretKey;

use driftline_operators::time::{self, DAY, HOUR, MINUTE, Time, YEAR};
use driftline_pipelines::tide::PROFILE;
use driftline_pipelines::tide::simulate::{Event, Gauge, Incident};

use super::network::Network;
use crate::config::Config;

pub const INTRODUCTION: &str =
    "Three simulated tide gauges sign their readings and send them to an embedded Kafka broker.
After 90 days of history, a storm reaches `harbour`, `pier` gets stuck, and someone forges a reading for `estuary`.
The engine is told none of this. Half a day passes each second.";

pub const PIPELINE: &str = "tide";
const ACTOR: &str = "coast-watch";
const CADENCE: Time = 6 * MINUTE;
const HISTORY: Time = 90 * DAY;
/// The story repeats.
const CYCLE: Time = 30 * DAY;
/// Each gauge sends a message this often, in event time and on the wall clock.
const MESSAGE_SPAN: Time = HOUR;
const MESSAGE_INTERVAL: Duration = Duration::from_millis(83);
/// The engine refuses readings from the future, so the demo begins far enough back to run for hours.
const SPAN: Time = 50 * YEAR;

pub struct Coast {
    pub network: Network,
    start: Time,
}

impl Coast {
    pub fn new(config: &Config) -> Result<Self> {
        let start = "1975-01-01T00:00:00Z".parse::<jiff::Timestamp>()?.as_microsecond();
        Ok(Self { network: Network::new(config, PIPELINE, ACTOR)?, start })
    }

    pub fn story_begins(&self) -> Time {
        self.start + HISTORY
    }

    fn gauge(&self, seed: u64, incident: Option<(Incident, Time, Time)>) -> Gauge {
        let each_cycle = |(what, after, duration)| {
            (0..SPAN / CYCLE).map(move |cycle| Event {
                at: self.story_begins() + cycle * CYCLE + after,
                duration,
                what,
            })
        };
        Gauge::new(seed, self.start, CADENCE, incident.into_iter().flat_map(each_cycle).collect())
    }

    pub fn run(self) -> Result<()> {
        let mut gauges: [(Arc<str>, _); 3] = [
            ("harbour".into(), self.gauge(1, Some((Incident::Surge, 6 * HOUR, 36 * HOUR)))),
            ("pier".into(), self.gauge(2, Some((Incident::Stuck, 2 * DAY, 12 * HOUR)))),
            ("estuary".into(), self.gauge(3, None)),
        ];
        let publisher = |key| self.network.publisher(key, PROFILE.channels, (MESSAGE_SPAN / CADENCE) as usize);
        let (mut honest, mut forger) = (publisher(self.network.key.clone()), publisher(SecretKey::generate()?));
        let (mut outbox, topic) = self.network.connect()?;
        let mut due = Instant::now();
        for elapsed in (0..SPAN.min(time::now() - self.start)).step_by(CADENCE as usize) {
            for (name, gauge) in &mut gauges {
                let reading = gauge.next().expect("gauges never end");
                if let Some(message) = honest.push(name, reading.time, &reading.values)? {
                    outbox.send(&topic, name, &message.bytes)?;
                }
            }
            if elapsed >= HISTORY && (elapsed - HISTORY) % CYCLE == 3 * DAY {
                forger.push(&gauges[2].0, self.start + elapsed, &[9.9])?;
                forger.flush()?.iter().try_for_each(|forgery| outbox.send(&topic, &forgery.stream, &forgery.bytes))?;
            }
            if elapsed >= HISTORY && elapsed % MESSAGE_SPAN == 0 {
                due += MESSAGE_INTERVAL;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
            }
        }
        outbox.drain()
    }
}
