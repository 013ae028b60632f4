//! The engine's health, from the same metrics that Prometheus scrapes.

use prometheus::proto::Metric;
use serde_json::{Map, Value, json};

use crate::metrics::Metrics;

fn label<'a>(series: &'a Metric, name: &str) -> &'a str {
    series.get_label().iter().find(|label| label.name() == name).map_or("", |label| label.value())
}

/// A series is one or the other, and the other reads as zero.
fn value(series: &Metric) -> f64 {
    series.get_counter().get_value() + series.get_gauge().get_value()
}

pub fn read(metrics: &Metrics) -> Value {
    let families = metrics.registry.gather();
    let series = |name: &'static str| {
        let named = families.iter().filter(move |family| family.name().trim_start_matches("driftline_") == name);
        named.flat_map(|family| family.get_metric())
    };
    let sum = |name| series(name).map(value).sum::<f64>();
    let by = |name, key| {
        let mut sums = Map::new();
        for series in series(name).filter(|series| value(series) > 0.0) {
            let sum = sums.entry(label(series, key)).or_insert(Value::Null);
            *sum = json!(sum.as_f64().unwrap_or_default() + value(series));
        }
        sums
    };
    let latency = |share: f64| {
        let whole = series("latency_seconds").find(|series| label(series, "stage") == "end_to_end")?;
        Some(whole.get_summary().get_quantile().iter().find(|quantile| quantile.quantile() == share)?.value())
    };
    json!({
        "readings": sum("readings_total"),
        "latency_seconds": [latency(0.5), latency(0.99)],
        "lag": sum("lag_offsets"),
        "job_backlog": sum("job_backlog"),
        "held_messages": sum("quarantined_messages"),
        "recoveries": sum("recoveries_total"),
        "last_snapshot_seconds": sum("last_snapshot_timestamp_seconds"),
        "snapshots": by("snapshots_total", "outcome"),
        "peers": by("peers", "state"),
        "rejections": by("rejections_total", "reason"),
        "memory_bytes": sum("process_resident_memory_bytes"),
        "started_seconds": sum("process_start_time_seconds"),
    })
}
