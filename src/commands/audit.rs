use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use driftline_client::{Digest, PublicKey};
use driftline_operators::merkle::{Head, Hex};
use driftline_operators::model::runtime;
use driftline_operators::time::Time;
use serde_json::json;

use super::{ConfigFile, Workers};
use crate::audit::export::{Export, outputs};
use crate::audit::log::Log;
use crate::audit::proof::Witness;
use crate::audit::records::Records;
use crate::audit::rerun::{is_of, rerun};
use crate::failure::usage;
use crate::kafka::Topic;
use crate::terminal::Form;

#[derive(clap::Args)]
pub struct Audit {
    /// The engine's public key, which it logs as it starts. Give each one that it has had
    #[arg(long = "engine-key", value_name = "HEX", required = true)]
    engine_keys: Vec<PublicKey>,
    #[command(flatten)]
    config: ConfigFile,
    /// Keep the copy of the topics in this new folder
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
    /// Check such a folder, with no config and no Kafka
    #[arg(long, value_name = "DIR", conflicts_with = "export")]
    from: Option<PathBuf>,
    /// Run only this record's stream again, and print the proofs behind the record
    #[arg(long, value_name = "ID")]
    record: Option<String>,
    /// The message to prove, by its leaf hash [default: the newest behind the record]
    #[arg(long, value_name = "HEX", requires = "record", value_parser = |hex: &str| const_hex::decode_to_array::<_, 32>(hex))]
    message: Option<Digest>,
    /// What an earlier audit printed, to show that the log has only grown since
    #[arg(long, value_name = "SIZE:ROOT", value_parser = checkpoint)]
    checkpoint: Option<Head>,
    /// Records published before this RFC 3339 time may be missing, as retention has taken them
    #[arg(long, value_name = "TIME")]
    since: Option<jiff::Timestamp>,
    /// Check the signatures and the log, but do not run the readings again
    #[arg(long, conflicts_with = "record")]
    no_rerun: bool,
    #[command(flatten)]
    workers: Workers,
    #[command(flatten)]
    form: Form,
}

fn checkpoint(text: &str) -> Result<Head> {
    let (size, root) = text.split_once(':').context("it needs a colon")?;
    Ok(Head { size: size.parse()?, root: Hex(const_hex::decode_to_array(root)?) })
}

impl Audit {
    pub fn run(self) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let export = match &self.from {
            Some(folder) => Export::open(folder)?,
            None => Export::make(&self.config.load()?, self.export.as_deref().unwrap_or(scratch.path()))?,
        };
        let mut log = Log::check(export.lines(Topic::Progress)?, &self.engine_keys, self.checkpoint)?;
        ensure!(
            log.findings.len() < log.epochs as usize || log.tree.is_some(),
            "no entry of the log is signed by that key\n  help: give --engine-key the key that the engine logs as it starts"
        );
        let mut records = Records::new(std::mem::take(&mut log.listed));
        for topic in outputs() {
            records.check_topic(export.lines(topic)?, &self.engine_keys, !log.is_whole)?;
        }
        let unknown =
            |id| usage(format!("the log lists no record with the id {id:?}"), "give --record a record's `id`");
        let focus = self.record.as_ref().map(|id| records.find(id).ok_or_else(|| unknown(id))).transpose()?;

        // A log that cannot be trusted would only bury its own findings in others.
        let (reruns, mut witness) = (!self.no_rerun && log.findings.is_empty(), Witness::default());
        let rerun = reruns.then(|| {
            ensure!(log.is_whole, "the signed log no longer has the engine's first epoch");
            runtime::load(None)?;
            rerun(&export, self.workers.count(), focus.as_ref(), &mut records, &mut witness)
        });
        let was_rerun = matches!(rerun, Some(Ok(())));
        records.finish(self.since.map_or(Time::MIN, |since| since.as_microsecond()), |about| {
            was_rerun && is_of(focus.as_ref(), about.pipeline.as_deref(), about.stream.as_deref())
        });

        let (mut out, findings) = (self.form.printer(), Vec::from_iter(log.findings.iter().chain(&records.findings)));
        out.list(&findings, &["problem", "type", "id", "stream", "epoch", "detail"])?;
        let proof = (was_rerun && focus.is_some() && findings.is_empty()).then(|| witness.prove(self.message));
        let head = log.tree.map(|tree| tree.head());
        let summary = json!({
            "passed": findings.is_empty() && was_rerun == reruns,
            "problems": findings.len(),
            "epochs": log.epochs,
            "records": records.present,
            "rerun": was_rerun,
            "confirmed": records.confirmed,
            "older_than_log": records.older,
            "checkpoint": head.map(|Head { size, root }| format!("{size}:{}", const_hex::encode(root.0))),
            "proof": proof.transpose()?,
        });
        out.answer(&summary.to_string())?;
        let remedy = "--no-rerun checks the signatures and the log alone";
        rerun
            .transpose()
            .map_err(|error| anyhow::anyhow!("cannot run the readings again: {error:#}\n  help: {remedy}"))?;
        ensure!(findings.is_empty(), "the audit failed; each problem is a line of standard output");
        Ok(())
    }
}
