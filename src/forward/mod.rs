//! Sends committed records on to Alertmanager and to webhooks. `docs/forwarding.md` says what they get.
//!
//! Each target has a thread. A webhook reads Kafka for itself, and one more thread reads it for all Alertmanagers.

mod agenda;
mod alertmanager;
mod board;
mod endpoint;
mod settings;
mod status;
mod tracker;
mod webhook;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use prometheus::IntGauge;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use self::alertmanager::Alertmanager;
pub use self::settings::Settings;
use self::status::Metrics;
use self::tracker::Tracker;
use self::webhook::Webhook;
use crate::config::Config;
use crate::kafka::{Catalogue, Topic};

/// Between looks at work that another thread leaves, or at whether to stop.
const NAP: Duration = Duration::from_millis(20);
const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// For webhooks to finish a request and save their places. One that cannot will only repeat itself.
const STOP_DEADLINE: Duration = Duration::from_secs(5);

/// Runs until a signal comes.
pub fn run(config: Config, listen: &str) -> Result<()> {
    let (mut signals, metrics) = (Signals::new([SIGTERM, SIGINT])?, Metrics::new()?);
    let (kafka, stopping) = (&config.kafka, Arc::new(AtomicBool::new(false)));
    let (alertmanagers, webhooks) = targets(&config, &metrics, &stopping)?;
    // A wrong Kafka property ends the program here. Whatever goes wrong later is tried again.
    let (catalogue, progress) = (Catalogue::new(kafka)?, kafka.topic(Topic::Progress));
    spawn(move || {
        if catalogue.missing(std::slice::from_ref(&progress)).is_ok_and(|missing| !missing.is_empty()) {
            tracing::warn!(topic = progress, "no engine has run here yet; if one should have, check `topic_prefix`");
        }
    });
    tracing::info!("metrics are at http://{}/metrics", metrics.serve(listen)?);

    if !alertmanagers.is_empty() {
        let mut tracker = Tracker::new(kafka, &alertmanagers, metrics.firing.clone());
        spawn(move || persist("Alertmanager", &tracker.reading(), || tracker.follow()));
    }
    for alertmanager in alertmanagers {
        spawn(move || alertmanager.serve());
    }
    let follow = |hook: Webhook| {
        spawn(move || persist(&hook.endpoint.name, std::slice::from_ref(&hook.meters.reading), || hook.follow()))
    };
    let webhooks = Vec::from_iter(webhooks.into_iter().map(follow));

    signals.forever().next();
    stopping.store(true, Ordering::Relaxed);
    let began = Instant::now();
    while !webhooks.iter().all(JoinHandle::is_finished) && began.elapsed() < STOP_DEADLINE {
        std::thread::sleep(NAP);
    }
    tracing::info!("stopped");
    Ok(())
}

/// Sends nothing, and gives the number of targets.
pub fn check(config: &Config) -> Result<usize> {
    let count = config.forward.alertmanagers.len() + config.forward.webhooks.len();
    if count > 0 {
        targets(config, &Metrics::new()?, &Arc::default())?;
    }
    Ok(count)
}

fn targets(config: &Config, metrics: &Metrics, stop: &Arc<AtomicBool>) -> Result<(Vec<Alertmanager>, Vec<Webhook>)> {
    let Config { deployment, kafka, forward: settings, .. } = config;
    settings.check()?;
    let (mut alertmanagers, mut webhooks) = (Vec::new(), Vec::new());
    for (name, target) in &settings.alertmanagers {
        alertmanagers.push(Alertmanager::new(name, target, deployment, settings.resend_seconds, metrics.of(name))?);
    }
    for (name, target) in &settings.webhooks {
        webhooks.push(Webhook::new(name, target, kafka, metrics.of(name), stop.clone())?);
    }
    Ok((alertmanagers, webhooks))
}

/// A panic ends the process, which would otherwise look healthy with a target left out.
fn spawn(work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    std::thread::spawn(|| catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| crate::exit(1)))
}

/// Starts over whenever Kafka fails.
fn persist(target: &str, reading: &[IntGauge], mut follow: impl FnMut() -> Result<()>) {
    while let Err(error) = follow() {
        reading.iter().for_each(|gauge| gauge.set(0));
        tracing::warn!(to = target, error = format!("{error:#}"), "starting over");
        std::thread::sleep(RESTART_PAUSE);
    }
}
