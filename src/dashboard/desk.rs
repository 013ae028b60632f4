//! Makes viewers take turns, so that however many there are and whatever they ask, the engine keeps its pace.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use bytes::Bytes;
use driftline_operators::keep;
use tokio::sync::{Mutex, Semaphore};

use super::follower::Follower;
use super::view::{self, Wish};
use crate::engine::Engine;

const MOST_WAITING: usize = 32;
const LONGEST_QUERY: usize = 8192;
/// Viewers who ask the same within this time share one answer.
const FRESH: Duration = Duration::from_secs(1);
/// After each view, the next waits this many times as long as it cost, within these bounds.
const REST_PER_COST: u32 = 9;
const SHORTEST_REST: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(5);

pub struct Desk {
    engine: Arc<Engine>,
    follower: Follower,
    places: Semaphore,
    turn: Arc<Mutex<Turn>>,
}

struct Turn {
    rests_until: Instant,
    /// Each with its query, and when it was made.
    answers: VecDeque<(String, Instant, Bytes)>,
}

impl Desk {
    pub fn new(engine: Arc<Engine>) -> Self {
        let turn = Arc::new(Mutex::new(Turn { rests_until: Instant::now(), answers: VecDeque::new() }));
        let follower = Follower::new(engine.clone());
        Self { engine, follower, places: Semaphore::new(MOST_WAITING), turn }
    }
}

pub async fn answer(
    State(desk): State<Arc<Desk>>,
    uri: Uri,
    Query(wish): Query<Wish>,
) -> Result<impl IntoResponse, (StatusCode, &'static str)> {
    let query = uri.query().unwrap_or_default().to_owned();
    if query.len() > LONGEST_QUERY {
        return Err((StatusCode::URI_TOO_LONG, "the query is longer than any stream's name\n"));
    }
    let _place = desk.places.try_acquire().map_err(|_| (StatusCode::TOO_MANY_REQUESTS, "too many viewers\n"))?;
    let mut turn = desk.turn.clone().lock_owned().await;
    let json = [(header::CONTENT_TYPE, "application/json")];
    if let Some((.., answer)) = turn.answers.iter().find(|(asked, made, _)| *asked == query && made.elapsed() < FRESH) {
        return Ok((json, answer.clone()));
    }
    tokio::time::sleep_until(turn.rests_until.into()).await;
    // The turn goes with the work, so a viewer who hangs up does not end it early.
    let (engine, follower) = (desk.engine.clone(), desk.follower.clone());
    let making = tokio::task::spawn_blocking(move || {
        let (view, cost) = view::make(&engine, &follower.followed(), wish);
        let (answer, now) = (Bytes::from(view.to_string()), Instant::now());
        turn.rests_until = now + (cost * REST_PER_COST).clamp(SHORTEST_REST, LONGEST_REST);
        keep(&mut turn.answers, (query, now, answer.clone()), MOST_WAITING);
        answer
    });
    Ok((json, making.await.map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "the view could not be made\n"))?))
}
