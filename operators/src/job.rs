//! Verification jobs. A job carries all that it needs, so any verifier gives the same verdict for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{Case, Domain, Finding, Verdict};
use crate::merkle::Head;
use crate::neighbours::Testimony;
use crate::record::{Kind, Record, Subject, derive_id};
use crate::time::{Time, rfc3339};

const FORMAT: u32 = 1;

/// A job's record, for an alert as it stands at `subject.time`.
pub fn dispatch(subject: &Subject, domain: &str, alert_id: &str, case: &Case) -> Record {
    #[derive(Serialize)]
    struct Body<'a> {
        format: u32,
        domain: &'a str,
        alert_id: &'a str,
        case: &'a Case,
    }
    subject.record(Kind::Job, subject.id(&format!("job {alert_id}")), Body { format: FORMAT, domain, alert_id, case })
}

#[derive(Deserialize)]
struct Job {
    format: u32,
    id: String,
    domain: String,
    alert_id: String,
    pipeline: String,
    stream: String,
    #[serde(with = "rfc3339")]
    time: Time,
    attested: bool,
    model: String,
    case: Case,
    #[serde(default)]
    neighbours: Vec<Testimony>,
    input: Option<Head>,
}

/// The fields of a `verdict` record.
#[derive(Serialize, JsonSchema)]
pub struct Answer<'a> {
    alert_id: &'a str,
    #[serde(flatten)]
    finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    input: Option<Head>,
}

/// The verdict for a job. If the solver fails, the verdict is `inconclusive` and says why.
pub fn solve(job: &[u8], domain_named: impl Fn(&str) -> Option<Arc<dyn Domain>>) -> Result<Record, String> {
    let mut job: Job = serde_json::from_slice(job).map_err(|error| format!("not a job: {error}"))?;
    if job.format != FORMAT {
        return Err(format!("the job has format {}, and this build reads format {FORMAT}", job.format));
    }
    let domain = domain_named(&job.domain).ok_or_else(|| format!("no domain is named {:?}", job.domain))?;
    let verifier = domain.verifier().ok_or_else(|| format!("domain {:?} has no verifier", job.domain))?;

    job.case.neighbours = job.neighbours;
    let finding =
        catch_unwind(AssertUnwindSafe(|| verifier.verify(&job.case))).unwrap_or_else(|_| Err("it panicked".into()));
    let finding = finding.unwrap_or_else(|problem| Finding {
        verdict: Verdict::Inconclusive,
        fault: None,
        channel: domain.profile().channels[0].name.to_owned(),
        from: job.case.onset,
        to: job.time,
        summary: format!("The verifier failed: {problem}."),
        evidence: serde_json::Value::Null,
        rounds: Vec::new(),
    });
    let subject = Subject {
        pipeline: &job.pipeline,
        stream: &job.stream,
        time: job.time,
        attested: job.attested,
        model: &job.model,
    };
    Ok(subject.record(
        Kind::Verdict(finding.verdict),
        derive_id(&[b"verdict", job.id.as_bytes()]),
        Answer { alert_id: &job.alert_id, finding, input: job.input },
    ))
}
