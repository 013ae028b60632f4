//! A verifier's signed answer to a job.

use driftline_client::{Claim, PublicKey, SecretKey};
use driftline_operators::domain::Verdict;
use driftline_operators::output::{Reason, Refusal};
use driftline_operators::record::{Kind, Record};
use driftline_operators::time::{Time, rfc3339};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::ledger::{Fact, Ledger, job_digest};

const FORMAT: u32 = 1;
const TAG: &[u8] = b"driftline/v1/result";

#[derive(Serialize, Deserialize)]
struct Signed<'a> {
    format: u32,
    job: String,
    #[serde(borrow)]
    verdict: &'a RawValue,
    #[serde(with = "const_hex::serde::no_prefix")]
    signature: [u8; 64],
}

impl Signed<'_> {
    fn content(&self) -> Vec<u8> {
        [self.job.as_bytes(), self.verdict.get().as_bytes()].concat()
    }
}

pub fn sign(key: &SecretKey, job: &[u8], verdict: &Record) -> serde_json::Result<Vec<u8>> {
    let verdict = serde_json::from_str(&verdict.json)?;
    let unsigned = Signed { format: FORMAT, job: job_digest(job), verdict, signature: [0; 64] };
    serde_json::to_vec(&Signed { signature: key.sign(TAG, &unsigned.content()), ..unsigned })
}

pub struct Settlement {
    pub pipeline: String,
    pub verdict: Record,
    pub fact: Fact,
}

/// `None` for a job that already has its verdict: verifiers may answer twice.
pub fn settle(bytes: &[u8], ledger: &mut Ledger, engine_key: &PublicKey) -> Result<Option<Settlement>, Refusal> {
    #[derive(Deserialize)]
    struct Fields {
        id: String,
        pipeline: String,
        stream: String,
        #[serde(with = "rfc3339")]
        time: Time,
        verdict: Verdict,
    }
    let malformed = |error| Reason::Malformed.because(format!("not a verifier's result: {error}"));
    let signed: Signed = serde_json::from_slice(bytes).map_err(malformed)?;
    let Some(key_at_dispatch) = ledger.jobs.get(&signed.job) else { return Ok(None) };
    let holds = |key: &PublicKey| Claim::new(key, TAG, &signed.content(), &signed.signature).holds();
    if !holds(engine_key) && !key_at_dispatch.parse().is_ok_and(|key| holds(&key)) {
        return Err(Reason::BadSignature.because("not signed with the engine's key; give each verifier a copy of it"));
    }
    let json = signed.verdict.get().to_owned();
    let Fields { id, pipeline, stream, time, verdict } = serde_json::from_str(&json).map_err(malformed)?;
    let fact = Fact::Settled { job: signed.job };
    ledger.learn(&fact);
    Ok(Some(Settlement { pipeline, verdict: Record { time, stream, kind: Kind::Verdict(verdict), id, json }, fact }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_honest_answer_to_a_real_job_counts() {
        let [engine, stranger] = [1, 2].map(|seed| SecretKey::from_seed([seed; 32]));
        let json = r#"{"id":"v","pipeline":"p","stream":"s","time":"2020-01-01T00:00:00Z","verdict":"physical"}"#;
        let verdict = Record { time: 0, stream: "s".into(), kind: Kind::Job, id: "v".into(), json: json.into() };
        let mut ledger = Ledger::default();
        ledger.learn(&Fact::Dispatched { job: job_digest(b"job"), engine_key: engine.public_key().to_string() });
        let mut settle = |bytes: &[u8]| {
            let settled = settle(bytes, &mut ledger, &engine.public_key());
            settled.map(|settled| settled.map(|settled| settled.verdict.json)).map_err(|refusal| refusal.reason)
        };
        let honest = sign(&engine, b"job", &verdict).unwrap();
        let altered = String::from_utf8_lossy(&honest).replace("physical", "sensor_fault");
        assert_eq!(settle(b"{}"), Err(Reason::Malformed));
        assert_eq!(settle(altered.as_bytes()), Err(Reason::BadSignature));
        assert_eq!(settle(&sign(&stranger, b"job", &verdict).unwrap()), Err(Reason::BadSignature));
        assert_eq!(settle(&sign(&engine, b"forged job", &verdict).unwrap()), Ok(None));
        assert_eq!(settle(&honest), Ok(Some(json.into())));
        assert_eq!(settle(&honest), Ok(None));
    }
}
