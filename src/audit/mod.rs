//! Checks an engine's work without trusting it. `docs/audit.md` says what that proves.

pub mod export;
mod line;
pub mod log;
pub mod proof;
pub mod records;
pub mod rerun;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Problem {
    BadSignature,
    BrokenLog,
    Dropped,
    Altered,
    Inserted,
    Repeated,
    Reordered,
    /// The readings do not lead to a record that was published.
    Unconfirmed,
    /// They lead to one that was not.
    Withheld,
}

/// Something that is wrong.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub problem: Problem,
    #[serde(flatten)]
    pub about: About,
    pub detail: String,
}

/// As much as is known of a record or an entry.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
#[serde(default)]
pub struct About {
    pub r#type: String,
    pub id: Option<String>,
    pub pipeline: Option<String>,
    pub stream: Option<String>,
    pub epoch: Option<u64>,
}

impl About {
    pub fn has(self, problem: Problem, detail: impl Into<String>) -> Finding {
        Finding { problem, about: self, detail: detail.into() }
    }
}
