//! The Prometheus metrics. Only committed work is counted, and no label names a stream.

mod latency;
mod mining;

use driftline_operators::domain::{AlertKind, Verdict, name_of};
use driftline_operators::governance::trust::Standing;
use driftline_operators::output::{Output, Reason, Rejection};
use driftline_operators::pipeline::Setup;
use driftline_operators::record::{AlertState, Kind, Record};
use driftline_operators::time::{SECOND, Time};
use prometheus::core::Collector;
use prometheus::{GaugeVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, Result, TextEncoder};

pub use self::latency::{Latency, Stage};
use self::mining::Mining;
use crate::bundle::Bundle;
use crate::engine::Phase;
use crate::engine::ledger::{Fact, Ledger};
use crate::engine::results::Settlement;

const ALERT_KINDS: [AlertKind; 4] = [AlertKind::Novelty, AlertKind::Regime, AlertKind::Silence, AlertKind::Fleet];
const PHASES: [Phase; 3] = [Phase::Recovering, Phase::StandingBy, Phase::Live];
const VERDICTS: [Verdict; 3] = [Verdict::Physical, Verdict::SensorFault, Verdict::Inconclusive];

pub struct Metrics {
    pub registry: Registry,
    pub latency: Latency,
    pub mining: Mining,
    pub lag: IntGaugeVec,
    pub recoveries: IntCounter,
    pub divergent_epochs: IntCounter,
    pub refused_reloads: IntCounter,
    pub snapshots: IntCounterVec,
    /// It has no labels, and is a vector so that it can be absent.
    last_snapshot: IntGaugeVec,
    ready: IntGauge,
    phase: IntGaugeVec,
    losses: IntCounter,
    failed_streams: IntCounter,
    peers: IntGaugeVec,
    epochs: IntCounter,
    /// Messages, readings, repeats and strides.
    tallies: [IntCounterVec; 4],
    rejections: IntCounterVec,
    refused_results: IntCounter,
    alerts: IntCounterVec,
    firing: IntGaugeVec,
    verdicts: IntCounterVec,
    job_backlog: IntGauge,
    streams: IntGaugeVec,
    quarantined: IntGaugeVec,
    actors: IntGaugeVec,
    fleet_windows: IntGaugeVec,
    cluster_shift: GaugeVec,
}

fn named(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("driftline")
}

fn add<Metric: Collector + Clone + 'static>(registry: &Registry, metric: Result<Metric>) -> Result<Metric> {
    metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let counter = |name, help| add(&registry, IntCounter::with_opts(named(name, help)));
        let gauge = |name, help| add(&registry, IntGauge::with_opts(named(name, help)));
        let counters = |name, labels: &[&str], help| add(&registry, IntCounterVec::new(named(name, help), labels));
        let gauges = |name, labels: &[&str], help| add(&registry, IntGaugeVec::new(named(name, help), labels));
        gauges("build_info", &["version"], "Always 1.")?.with_label_values(&[crate::engine::BUILD]).set(1);
        let shift = named("cluster_shift_ratio", "How far each online centroid lies from its frozen one, in radii.");
        let metrics = Self {
            latency: add(&registry, Latency::new())?,
            mining: Mining::new(&registry)?,
            lag: gauges("lag_offsets", &["topic"], "Offsets that have not been read yet.")?,
            recoveries: counter("recoveries_total", "Times that the engine started over after a failure.")?,
            divergent_epochs: counter("divergent_epochs_total", "Epochs whose output differed when run again.")?,
            refused_reloads: counter("refused_reloads_total", "Reloads that were refused, and changed nothing.")?,
            snapshots: counters("snapshots_total", &["outcome"], "Snapshots written, failed, or found damaged.")?,
            last_snapshot: gauges("last_snapshot_timestamp_seconds", &[], "When the newest snapshot was taken.")?,
            ready: gauge("ready", "1 while /readyz passes.")?,
            phase: gauges("phase", &["phase"], "1 for the phase that the engine is in.")?,
            losses: counter("accepted_losses_total", "Losses put on record with --accept-loss.")?,
            failed_streams: counter("failed_streams_total", "Streams quarantined because processing them failed.")?,
            peers: gauges("peers", &["state"], "Configured peers that are working, or missing.")?,
            epochs: counter("epochs_total", "Epochs committed.")?,
            tallies: [
                counters("messages_total", &["pipeline"], "Messages accepted.")?,
                counters("readings_total", &["pipeline"], "Readings accepted.")?,
                counters("repeats_total", &["pipeline"], "Messages dropped because they had come before.")?,
                counters("strides_total", &["pipeline"], "Strides that went through the encoder.")?,
            ],
            rejections: counters("rejections_total", &["pipeline", "reason"], "Messages rejected, in whole or part.")?,
            refused_results: counter("refused_results_total", "Verifiers' results that were malformed or forged.")?,
            alerts: counters("alerts_total", &["pipeline", "kind"], "Alerts fired.")?,
            firing: gauges("alerts_firing", &["pipeline", "kind"], "Alerts that have fired and not resolved.")?,
            verdicts: counters("verdicts_total", &["pipeline", "verdict"], "Verdicts published.")?,
            job_backlog: gauge("job_backlog", "Jobs that await a verdict.")?,
            streams: gauges("streams", &["pipeline"], "Streams that are monitored.")?,
            quarantined: gauges("quarantined_messages", &["pipeline"], "Messages that the gate holds.")?,
            actors: gauges("actors", &["pipeline", "standing"], "Actors that have a result.")?,
            fleet_windows: gauges("fleet_windows", &["pipeline", "cluster"], "Recent windows in each frozen cluster.")?,
            cluster_shift: add(&registry, GaugeVec::new(shift, &["pipeline", "cluster"]))?,
            registry,
        };
        metrics.show_phase(Phase::Recovering);
        Ok(metrics)
    }

    /// Starts every counter at zero, since `rate` misses the first step of one that appears later.
    pub fn prepare(&self, bundle: &Bundle) {
        for outcome in ["written", "failed", "damaged"] {
            self.snapshots.with_label_values(&[outcome]);
        }
        self.mining.prepare(bundle);
        self.forget_pipelines();
        for pipeline in &bundle.setup.pipelines {
            let start = |counters: &IntCounterVec, labels: &[String]| {
                labels.iter().for_each(|label| _ = counters.with_label_values(&[&pipeline.name, label]));
            };
            self.tallies.iter().for_each(|tally| _ = tally.with_label_values(&[&pipeline.name]));
            start(&self.rejections, &Reason::ALL.map(name_of));
            start(&self.alerts, &ALERT_KINDS.map(name_of));
            start(&self.verdicts, &VERDICTS.map(name_of));
        }
    }

    fn forget_pipelines(&self) {
        [&self.lag, &self.streams, &self.quarantined, &self.actors, &self.firing, &self.fleet_windows]
            .into_iter()
            .for_each(IntGaugeVec::reset);
        [&self.cluster_shift, &self.mining.fleet_psi].into_iter().for_each(GaugeVec::reset);
    }

    /// An engine that stands by drops its gauges, which only the one that writes can keep true.
    pub fn show_phase(&self, now: Phase) {
        for phase in PHASES {
            self.phase.with_label_values(&[name_of(phase)]).set((phase == now).into());
        }
        if now == Phase::StandingBy {
            self.forget_pipelines();
            self.peers.reset();
            self.last_snapshot.reset();
            self.job_backlog.set(0);
        }
    }

    pub fn show_snapshot(&self, taken: Time) {
        self.last_snapshot.with_label_values::<&str>(&[]).set(taken / SECOND);
    }

    pub fn count_incidents(&self, records: &[Record]) {
        for record in records {
            match record.kind {
                Kind::Loss => self.losses.inc(),
                Kind::Quarantine => self.failed_streams.inc(),
                _ => {}
            }
        }
    }

    pub fn count_epoch(
        &self,
        setup: &Setup,
        outputs: &[Output],
        facts: &[Fact],
        settled: &[Settlement],
        refused: &[Rejection],
    ) {
        self.epochs.inc();
        self.refused_results.inc_by(refused.len() as u64);
        for (pipeline, Output { tally, rejections, fleet, .. }) in setup.pipelines.iter().zip(outputs) {
            let (name, counts) = (&pipeline.name, [tally.messages, tally.readings, tally.repeats, tally.strides]);
            self.tallies.iter().zip(counts).for_each(|(tally, count)| tally.with_label_values(&[name]).inc_by(count));
            for alike in rejections.chunk_by(|a, b| a.refusal.reason == b.refusal.reason) {
                self.rejections
                    .with_label_values(&[name, &name_of(alike[0].refusal.reason)])
                    .inc_by(alike.len() as u64);
            }
            let Some(fleet) = fleet else { continue };
            self.streams.with_label_values(&[name]).set(tally.streams as i64);
            self.quarantined.with_label_values(&[name]).set(tally.quarantined as i64);
            for (standing, count) in Standing::ALL.iter().zip(tally.actors) {
                self.actors.with_label_values(&[name, &name_of(standing)]).set(count as i64);
            }
            self.mining.fleet_psi.with_label_values(&[name]).set(fleet.excess_psi(&pipeline.model.manifest));
            for (cluster, (windows, shift)) in
                fleet.occupancy.iter().zip(fleet.shifts(&pipeline.model.codebook)).enumerate()
            {
                self.fleet_windows.with_label_values(&[name, &cluster.to_string()]).set(*windows as i64);
                self.cluster_shift.with_label_values(&[name, &cluster.to_string()]).set(shift);
            }
        }
        for fact in facts {
            if let Fact::Alert(note) = fact
                && note.state == AlertState::Firing
            {
                self.alerts.with_label_values(&[&note.pipeline, &name_of(note.kind)]).inc();
            }
        }
        for Settlement { pipeline, verdict, .. } in settled {
            if let Kind::Verdict(verdict) = verdict.kind {
                self.verdicts.with_label_values(&[pipeline, &name_of(verdict)]).inc();
            }
        }
    }

    pub fn show_ledger(&self, setup: &Setup, ledger: &Ledger) {
        self.job_backlog.set(ledger.jobs.len() as i64);
        for (pipeline, kind) in
            setup.pipelines.iter().flat_map(|pipeline| ALERT_KINDS.map(|kind| (&pipeline.name, kind)))
        {
            let firing = ledger.firing.values().filter(|note| note.kind == kind && note.pipeline == *pipeline).count();
            self.firing.with_label_values(&[pipeline, &name_of(kind)]).set(firing as i64);
        }
    }

    pub fn show_peers(&self, working: usize, configured: usize) {
        self.peers.with_label_values(&["working"]).set(working as i64);
        self.peers.with_label_values(&["missing"]).set((configured - working) as i64);
    }

    pub fn render(&self, ready: bool) -> Result<String> {
        self.ready.set(ready.into());
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_message_is_not_a_failed_stream() {
        let metrics = Metrics::new().unwrap();
        let record = |kind| Record { time: 0, stream: "pier".into(), kind, id: "1".into(), json: "{}".into() };
        metrics.count_incidents(&[Kind::Held, Kind::Quarantine, Kind::Loss, Kind::Quarantine].map(record));
        assert_eq!((metrics.failed_streams.get(), metrics.losses.get()), (2, 1));
    }
}
