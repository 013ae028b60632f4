//! The forwarder's metrics, and `/metrics`, `/healthz` and `/readyz`.

use std::net::SocketAddr;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};

use crate::listen;

/// One target's series.
#[derive(Clone)]
pub struct Meters {
    pub reading: IntGauge,
    pub failing: IntGauge,
    pub backlog: IntGauge,
    pub delivered: IntCounter,
    pub retries: IntCounter,
    pub refused: IntCounter,
    pub skipped: IntCounter,
}

#[derive(Clone)]
pub struct Metrics {
    registry: Registry,
    pub firing: IntGauge,
    /// In the order of [`Meters`].
    gauges: [IntGaugeVec; 3],
    counters: [IntCounterVec; 4],
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let named = |name: &str, help: &str| Opts::new(name, help).namespace("driftline_forward");
        let gauges = |name, help| IntGaugeVec::new(named(name, help), &["target"]);
        let counters = |name, help| IntCounterVec::new(named(name, help), &["target"]);
        let metrics = Self {
            registry: Registry::new(),
            firing: IntGauge::with_opts(named("firing", "Alerts that Alertmanager should hold."))?,
            gauges: [
                gauges("reading", "1 while Kafka is being read for the target.")?,
                gauges("failing", "1 if the last request failed.")?,
                gauges("backlog", "Offsets that wait for a webhook, or changes that wait for an Alertmanager.")?,
            ],
            counters: [
                counters("delivered_total", "Records or alerts that the target took.")?,
                counters("retries_total", "Requests that failed, and were to be made again.")?,
                counters("refused_total", "Records, or batches of alerts, that the target refused for good.")?,
                counters("skipped_total", "Offsets that retention took first, and messages that are not records.")?,
            ],
        };
        let registry = &metrics.registry;
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        registry.register(Box::new(metrics.firing.clone()))?;
        metrics.gauges.iter().try_for_each(|gauges| registry.register(Box::new(gauges.clone())))?;
        metrics.counters.iter().try_for_each(|counters| registry.register(Box::new(counters.clone())))?;
        Ok(metrics)
    }

    pub fn of(&self, target: &str) -> Meters {
        let [reading, failing, backlog] = self.gauges.each_ref().map(|it| it.with_label_values(&[target]));
        let [delivered, retries, refused, skipped] = self.counters.each_ref().map(|it| it.with_label_values(&[target]));
        Meters { reading, failing, backlog, delivered, retries, refused, skipped }
    }

    pub fn serve(&self, address: &str) -> Result<SocketAddr> {
        let routes = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(render))
            .with_state(self.clone());
        listen::serve(address, |_| routes)
    }
}

async fn readiness(State(metrics): State<Metrics>) -> (StatusCode, &'static str) {
    let [reading, ..] = &metrics.gauges;
    if reading.collect().iter().flat_map(|family| family.get_metric()).all(|it| it.get_gauge().get_value() > 0.0) {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "it is not reading Kafka; the log says why\n")
    }
}

async fn render(State(metrics): State<Metrics>) -> Result<impl IntoResponse, StatusCode> {
    let text = TextEncoder::new().encode_to_string(&metrics.registry.gather());
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?))
}
