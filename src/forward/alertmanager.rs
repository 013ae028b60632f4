//! Keeps one Alertmanager in step with its agenda, through version 2 of its API.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use driftline_operators::time::{self, SECOND, Time, rfc3339};
use parking_lot::Mutex;
use serde::Serialize;

use super::NAP;
use super::agenda::Agenda;
use super::board::{Episode, Notice};
use super::endpoint::{Answer, Endpoint};
use super::settings::Target;
use super::status::Meters;

/// Endings are sent, so expiry matters only while no forwarder runs, when it would be a false all-clear.
const ROUNDS_TO_EXPIRY: Time = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Postable<'a> {
    labels: Labels<'a>,
    annotations: Annotations<'a>,
    #[serde(with = "rfc3339")]
    starts_at: Time,
    #[serde(with = "rfc3339")]
    ends_at: Time,
}

#[derive(Serialize)]
struct Labels<'a> {
    alertname: String,
    deployment: &'a str,
    pipeline: &'a str,
    stream: &'a str,
    kind: &'a str,
    alert_id: &'a str,
    verdict: &'a str,
}

#[derive(Serialize)]
struct Annotations<'a> {
    summary: &'a str,
    onset: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<&'a str>,
}

pub struct Alertmanager {
    pub agenda: Arc<Mutex<Agenda>>,
    pub meters: Meters,
    endpoint: Endpoint,
    deployment: String,
    resend: Duration,
    life: Time,
}

impl Alertmanager {
    pub fn new(name: &str, target: &Target, deployment: &str, resend_seconds: u32, meters: Meters) -> Result<Self> {
        Ok(Self {
            agenda: Arc::default(),
            endpoint: Endpoint::new(name, target, &["api", "v2", "alerts"], meters.clone())?,
            meters,
            deployment: deployment.into(),
            resend: Duration::from_secs(resend_seconds.into()),
            life: ROUNDS_TO_EXPIRY * Time::from(resend_seconds) * SECOND,
        })
    }

    pub fn serve(&self) {
        let (mut next_round, mut failures) = (Instant::now(), 0);
        loop {
            if Instant::now() >= next_round {
                next_round = Instant::now() + self.resend;
                self.agenda.lock().begin_round();
            }
            self.meters.backlog.set(self.agenda.lock().backlog() as i64);
            let Some(batch) = self.agenda.lock().next_batch() else {
                std::thread::sleep(NAP);
                continue;
            };
            let now = time::now();
            let alerts = Vec::from_iter(batch.notices().map(|notice| self.postable(notice, now)));
            match self.endpoint.post(failures, |request| Ok(request.body(serde_json::to_vec(&alerts)?))) {
                Answer::Taken => self.meters.delivered.inc_by(alerts.len() as u64),
                // It keeps the valid alerts of a batch, and the next round tries the others again.
                Answer::Refused(status) => {
                    self.meters.refused.inc();
                    tracing::error!(to = self.endpoint.name, status = status.as_u16(), "alerts were refused");
                }
                Answer::Later(pause) => {
                    failures += 1;
                    self.agenda.lock().fail(now - self.life);
                    std::thread::sleep(pause.min(self.resend));
                    continue;
                }
            }
            failures = 0;
            self.agenda.lock().finish(batch);
        }
    }

    fn postable<'a>(&'a self, Notice { episode, ending }: &'a Notice, now: Time) -> Postable<'a> {
        let Episode { alert, since, verdict } = &**episode;
        let mut letters = alert.kind.chars();
        let initial = String::from_iter(letters.next().map(|letter| letter.to_ascii_uppercase()));
        Postable {
            labels: Labels {
                alertname: format!("Driftline{initial}{}", letters.as_str()),
                deployment: &self.deployment,
                pipeline: &alert.pipeline,
                stream: &alert.stream,
                kind: &alert.kind,
                alert_id: &alert.id,
                verdict: episode.label(),
            },
            annotations: Annotations {
                summary: ending.as_ref().unwrap_or(&alert.summary),
                onset: &alert.onset,
                description: verdict.as_ref().map(|verdict| verdict.summary.as_str()),
                fault: verdict.as_ref().and_then(|verdict| verdict.fault.as_deref()),
            },
            // Alertmanager skips `group_wait` for what began long ago, and refuses what ends before it begins.
            starts_at: now.min(*since),
            ends_at: if ending.is_some() { now } else { now + self.life },
        }
    }
}
