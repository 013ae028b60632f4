//! Verification jobs. A job carries all that it needs, so any verifier gives the same verdict for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::domain::{Case, Finding, Verdict};
use crate::pipeline::Pipeline;
use crate::record::{Kind, Record, Subject, derive_id};
use crate::time::{Time, rfc3339};

const FORMAT: u32 = 1;

/// A job's record, for an alert as it stands at `subject.time`.
pub fn dispatch(subject: &Subject, alert_id: &str, case: &Case) -> Record {
    #[derive(Serialize)]
    struct Body<'a> {
        format: u32,
        alert_id: &'a str,
        case: &'a Case,
    }
    subject.record(Kind::Job, subject.id(&format!("job {alert_id}")), Body { format: FORMAT, alert_id, case })
}

#[derive(Deserialize)]
struct Job {
    format: u32,
    id: String,
    alert_id: String,
    pipeline: String,
    stream: String,
    #[serde(with = "rfc3339")]
    time: Time,
    attested: bool,
    model: String,
    case: Case,
}

/// A verdict's id, from that of its job.
pub fn verdict_id(job_id: &str) -> String {
    derive_id(&[b"verdict", job_id.as_bytes()])
}

/// The verdict for a job. If the solver fails, the verdict is `inconclusive` and says why.
pub fn solve(pipelines: &[Arc<Pipeline>], job: &[u8]) -> Result<Record, String> {
    #[derive(Serialize)]
    struct Body<'a> {
        alert_id: &'a str,
        #[serde(flatten)]
        finding: Finding,
    }
    let job: Job = serde_json::from_slice(job).map_err(|error| format!("not a job: {error}"))?;
    if job.format != FORMAT {
        return Err(format!("the job has format {}, and this build reads format {FORMAT}", job.format));
    }
    let pipeline = pipelines.iter().find(|pipeline| pipeline.name == job.pipeline);
    let pipeline = pipeline.ok_or_else(|| format!("no pipeline is named {:?}", job.pipeline))?;
    let verifier = pipeline.domain.verifier().ok_or_else(|| format!("pipeline {:?} has no verifier", job.pipeline))?;

    let finding =
        catch_unwind(AssertUnwindSafe(|| verifier.verify(&job.case))).unwrap_or_else(|_| Err("it panicked".into()));
    let finding = finding.unwrap_or_else(|problem| Finding {
        verdict: Verdict::Inconclusive,
        fault: None,
        channel: pipeline.profile().channels[0].name.to_owned(),
        from: job.case.onset,
        to: job.time,
        summary: format!("The verifier failed: {problem}."),
        evidence: serde_json::Value::Null,
    });
    let subject = Subject {
        pipeline: &job.pipeline,
        stream: &job.stream,
        time: job.time,
        attested: job.attested,
        model: &job.model,
    };
    Ok(subject.record(Kind::Verdict(finding.verdict), verdict_id(&job.id), Body { alert_id: &job.alert_id, finding }))
}
