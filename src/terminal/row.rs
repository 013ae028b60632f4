//! A record as a row. The columns have fixed widths, so that each row can be printed as it comes.

use comfy_table::{ColumnConstraint, Width};
use serde_json::Value;

use super::{bare_table, draw, inert, text};

/// With their padding. The last column takes the rest.
const WIDTHS: [u16; 3] = [21, 13, 19];

pub fn header(width: u16) -> String {
    in_columns(["TIME (UTC)", "STREAM", "WHAT", "DETAIL"].map(String::from), width)
}

pub fn row(record: &Value, width: u16) -> String {
    let field = |name: &str| text(&record[name]);
    let time = record["time"].as_str().and_then(|time| time.get(..19)).unwrap_or_default().replace('T', " ");
    let detail = match record["type"].as_str() {
        Some("rejected") if record["origin"].is_null() => field("detail"),
        Some("rejected") => {
            format!("{}, line {}: {}", text(&record["origin"]["file"]), record["origin"]["line"], field("detail"))
        }
        Some("score") => ["cluster", "novelty", "jsd"].map(|name| format!("{name} {}", field(name))).join(", "),
        Some("gap") => {
            format!("{}: messages {} to {}", field("actor_id"), field("first_missing"), field("last_missing"))
        }
        _ => field("summary"),
    };
    let subject = field(if record["stream"].is_null() { "actor_id" } else { "stream" });
    in_columns([time, subject, headline(record), detail], width)
}

/// What a record says, in a few words.
fn headline(record: &Value) -> String {
    let field = |name: &str| record[name].as_str().unwrap_or_default();
    let kind = field("type");
    let words = match kind {
        "alert" => format!("{} {}", field("kind"), field("state")),
        "verdict" => format!("{} {}", field("verdict").to_uppercase(), field("fault")),
        "assessment" => format!("{kind}: {}", record["disposition"].as_str().unwrap_or("withheld")),
        _ => {
            let outcomes = ["state", "ruling", "standing", "because", "reason"].map(field);
            outcomes.iter().find(|word| !word.is_empty()).map_or(kind.into(), |word| format!("{kind}: {word}"))
        }
    };
    inert(words.trim_end())
}

fn in_columns(cells: [String; 4], width: u16) -> String {
    let mut table = bare_table(width);
    table.add_row(cells).set_constraints(WIDTHS.map(|width| ColumnConstraint::Absolute(Width::Fixed(width))));
    draw(table)
}
