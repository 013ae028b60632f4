//! All that the page shows at one moment, as JSON. Its form is the page's own affair, and no contract.

use std::time::{Duration, Instant};

use driftline_operators::look::{Place, Question, Row, Severity, Sieve};
use driftline_operators::time;
use serde::Deserialize;
use serde_json::{Value, json};

use super::board::Board;
use super::follower::Followed;
use super::health;
use crate::engine::look::Seen;
use crate::engine::{BUILD, Engine, InForce};
use crate::signed::{Opened, RECORD_TAG};

const REJECTIONS_SHOWN: usize = 20;

/// The query.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Wish {
    /// These three narrow the list. The first is a pipeline.
    only: Option<String>,
    search: String,
    severity: Option<Severity>,
    /// The last row of the page before.
    after_severity: Option<Severity>,
    after_stream: String,
    after_pipeline: String,
    /// The stream to show, and which of its alerts.
    pipeline: Option<String>,
    stream: Option<String>,
    alert: Option<String>,
}

/// Also gives what it cost: the time that it took, less any wait for the engine to take the question.
pub fn make(engine: &Engine, Followed { board, notice, .. }: &Followed, wish: Wish) -> (Value, Duration) {
    let (stream, pipeline) = (wish.after_stream, wish.after_pipeline);
    let after = wish.after_severity.map(|severity| Place { severity, stream, pipeline });
    let sieve = Sieve { pipeline: wish.only, search: wish.search, severity: wish.severity, after };
    let (focus, read) = (wish.pipeline.zip(wish.stream), board.lock().awaits_ledger());
    let seen = engine.look(Question { sieve: sieve.clone(), focus: focus.clone() }, read.is_some());

    let (began, mut board, InForce { config, bundle }) = (Instant::now(), board.lock(), engine.in_force());
    let rejections = engine.latest_rejections(REJECTIONS_SHOWN);
    let mut view = json!({
        "now": time::now(),
        "version": BUILD,
        "deployment": config.deployment,
        "key": engine.key.public_key(),
        "pipelines": Vec::from_iter(bundle.setup.pipelines.iter().map(|pipeline| &pipeline.name)),
        "trouble": seen.as_ref().err().map(|error| error.to_string()),
        "standing_by": engine.is_standing_by(),
        "notice": notice,
        "health": health::read(&engine.metrics),
        "rejections": Vec::<Value>::from_iter(rejections.iter().flat_map(|it| serde_json::from_str(&it.json))),
    });
    let is_seen = seen.is_ok();
    let Seen { sight, firing, held } = seen.unwrap_or_default();
    if let Some(read) = read.filter(|_| is_seen) {
        board.reconcile(firing, read);
    }

    let (mut census, fleet_alerts) = board.census(&sieve);
    let mut calm = sight.census;
    // The board hears that an alert has ended a moment after the workers end it.
    calm.rows.retain(|Row { place, .. }| {
        census.rows.iter().all(|row| (&row.place.stream, &row.place.pipeline) != (&place.stream, &place.pipeline))
    });
    census.absorb(calm);
    view["census"] = json!(census);
    view["fleet_alerts"] = json!(fleet_alerts);
    view["latest"] = json!(Vec::from_iter(board.latest()));
    view["actors"] = json!({"standings": sight.standings, "first": sight.actors});
    if let Some((pipeline, stream)) = focus {
        view["focus"] = alerts_of(engine, &board, (stream, pipeline), wish.alert.as_deref());
        view["focus"]["portrait"] = json!(sight.portrait);
    }
    (view, held + began.elapsed())
}

fn alerts_of(engine: &Engine, board: &Board, source: (String, String), wanted: Option<&str>) -> Value {
    let alerts = board.of_stream(&source);
    let chosen = alerts.iter().find(|brief| Some(brief.episode.id.as_str()) == wanted).or(alerts.first());
    let proven = |record: &[u8]| {
        let is_signed = Opened::new(record).is_signed_by(&[engine.key.public_key()], RECORD_TAG);
        json!({"record": serde_json::from_slice::<Value>(record).ok(), "is_signed": is_signed})
    };
    let [alert, verdict] =
        chosen.map(|brief| board.records(brief.episode)).unwrap_or_default().map(|it| it.map(proven));
    json!({"stream": source.0, "pipeline": source.1, "alerts": alerts, "chosen": chosen, "alert": alert, "verdict": verdict})
}
