//! Latencies, recorded with hdrhistogram and shown as one Prometheus summary.

use std::sync::Arc;
use std::time::{Duration, Instant};

use driftline_operators::domain::name_of;
use driftline_operators::output::{Output, Tally};
use driftline_operators::time::{self, MILLISECOND};
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use prometheus::core::{Collector, Desc};
use prometheus::proto::{LabelPair, Metric, MetricFamily, MetricType, Quantile, Summary};

const QUANTILES: [f64; 4] = [0.5, 0.9, 0.99, 0.999];
/// Quantiles cover between one and two of these.
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Gather,
    Attest,
    Encode,
    Analyse,
    Dataflow,
    Commit,
    EndToEnd,
}

const STAGES: [Stage; 7] = {
    use Stage::*;
    [Gather, Attest, Encode, Analyse, Dataflow, Commit, EndToEnd]
};

/// In microseconds.
struct Series {
    recent: Histogram<u64>,
    earlier: Histogram<u64>,
    turned: Instant,
    count: u64,
    sum: f64,
}

impl Series {
    fn new() -> Self {
        let empty = Histogram::new(2).expect("two digits are allowed");
        Self { recent: empty.clone(), earlier: empty, turned: Instant::now(), count: 0, sum: 0.0 }
    }

    fn turn(&mut self) {
        let windows = self.turned.elapsed().as_secs() / WINDOW.as_secs();
        for _ in 0..windows.min(2) {
            std::mem::swap(&mut self.recent, &mut self.earlier);
            self.recent.reset();
            self.turned = Instant::now();
        }
    }

    fn record(&mut self, micros: u64, count: u64) {
        _ = self.recent.record_n(micros, count);
        (self.count, self.sum) = (self.count + count, self.sum + micros as f64 * count as f64);
    }

    fn summary(&self) -> Summary {
        let both = self.recent.clone() + &self.earlier;
        let quantile = |share| {
            let mut quantile = Quantile::default();
            quantile.set_quantile(share);
            quantile.set_value(both.value_at_quantile(share) as f64 / 1e6);
            quantile
        };
        let mut summary = Summary::default();
        summary.set_sample_count(self.count);
        summary.set_sample_sum(self.sum / 1e6);
        summary.set_quantile(if both.is_empty() { Vec::new() } else { QUANTILES.map(quantile).into() });
        summary
    }
}

#[derive(Clone)]
pub struct Latency {
    description: Desc,
    series: Arc<Mutex<[Series; STAGES.len()]>>,
}

impl Latency {
    pub fn new() -> prometheus::Result<Self> {
        let help = "Time that an epoch takes in each stage, and for end_to_end, from a message's Kafka timestamp to its commit.";
        let description =
            Desc::new("driftline_latency_seconds".into(), help.into(), vec!["stage".into()], Default::default())?;
        Ok(Self { description, series: Arc::new(Mutex::new(STAGES.map(|_| Series::new()))) })
    }

    /// `appended` has how many messages bear each Kafka timestamp.
    pub fn record_epoch(&self, stages: &[(Stage, Duration)], outputs: &[Output], appended: &[(i64, u64)]) {
        let (mut tally, mut series, now) = (Tally::default(), self.series.lock(), time::now());
        outputs.iter().for_each(|output| tally += output.tally);
        series.iter_mut().for_each(Series::turn);
        let in_workers =
            [(Stage::Attest, tally.attesting), (Stage::Encode, tally.encoding), (Stage::Analyse, tally.analysing)];
        for (stage, took) in stages.iter().chain(&in_workers) {
            series[*stage as usize].record(took.as_micros() as u64, 1);
        }
        for (millis, count) in appended {
            series[Stage::EndToEnd as usize]
                .record(now.saturating_sub(millis.saturating_mul(MILLISECOND)).max(0) as u64, *count);
        }
    }
}

impl Collector for Latency {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.description]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let metric = |(stage, series): (&Stage, &mut Series)| {
            let (mut label, mut metric) = (LabelPair::default(), Metric::default());
            series.turn();
            label.set_name("stage".into());
            label.set_value(name_of(stage));
            metric.set_label(vec![label]);
            metric.set_summary(series.summary());
            metric
        };
        let mut family = MetricFamily::default();
        family.set_name(self.description.fq_name.clone());
        family.set_help(self.description.help.clone());
        family.set_field_type(MetricType::SUMMARY);
        family.set_metric(STAGES.iter().zip(self.series.lock().iter_mut()).map(metric).collect());
        vec![family]
    }
}
