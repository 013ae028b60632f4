//! The dashboard, `/metrics`, `/healthz` and `/readyz`, and `/control`, which takes only signed commands.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use driftline_client::{Claim, PublicKey, SecretKey};
use driftline_operators::model::sha256_hex;
use driftline_operators::time::{self, MINUTE, Time};
use parking_lot::Mutex;

use crate::dashboard::{self, Access};
use crate::engine::Engine;
use crate::listen;

const TAG: &[u8] = b"driftline/v1/control";
/// Holds the operator's public key, a challenge, the body's SHA-256, and the signature of the last two.
pub const WARRANT_HEADER: &str = "driftline-warrant";
/// An import comes in parts of a quarter of this.
const LARGEST_BODY: usize = 16 << 20;
const OPEN_CHALLENGES: usize = 1024;
const CHALLENGE_LIFE: Time = 5 * MINUTE;

type Refusal = (StatusCode, String);

struct Server {
    engine: Arc<Engine>,
    /// Each is good for one command, so one that is overheard cannot be sent again.
    challenges: Mutex<VecDeque<(String, Time)>>,
}

/// A body is a command as one line of JSON, and then any attachment.
pub fn warrant(key: &SecretKey, challenge: &str, body: &[u8]) -> String {
    let signed = format!("{challenge} {}", sha256_hex(body));
    format!("{} {signed} {}", key.public_key(), const_hex::encode(key.sign(TAG, signed.as_bytes())))
}

pub fn serve(engine: Arc<Engine>, address: &str, access: &Access) -> Result<SocketAddr> {
    listen::serve(address, |address| {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .route("/control/challenge", post(challenge))
            .route("/control", post(control))
            .with_state(Arc::new(Server { engine: engine.clone(), challenges: Mutex::default() }))
            .merge(dashboard::routes(engine, access, address))
    })
}

fn refusal<Problem: std::fmt::Display>(status: StatusCode) -> impl Fn(Problem) -> Refusal {
    move |problem| (status, format!("{problem:#}\n"))
}

async fn readiness(State(server): State<Arc<Server>>) -> Result<&'static str, Refusal> {
    server.engine.readiness().map(|()| "ready\n").map_err(refusal(StatusCode::SERVICE_UNAVAILABLE))
}

async fn metrics(State(server): State<Arc<Server>>) -> Result<impl IntoResponse, Refusal> {
    let text = server
        .engine
        .metrics
        .render(server.engine.readiness().is_ok())
        .map_err(refusal(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

async fn challenge(State(server): State<Arc<Server>>) -> Result<String, Refusal> {
    let (mut random, mut open) = ([0; 16], server.challenges.lock());
    getrandom::fill(&mut random).map_err(refusal(StatusCode::INTERNAL_SERVER_ERROR))?;
    if open.len() == OPEN_CHALLENGES {
        open.pop_front();
    }
    open.push_back((const_hex::encode(random), time::now()));
    Ok(const_hex::encode(random))
}

impl Server {
    /// Gives the operator, and the hash of the body that they signed.
    fn authorise(&self, headers: &HeaderMap) -> Result<(PublicKey, String)> {
        let warrant = headers.get(WARRANT_HEADER).and_then(|warrant| warrant.to_str().ok()).unwrap_or_default();
        let [key, challenge, hash, signature] = warrant.split(' ').collect::<Vec<_>>()[..] else {
            anyhow::bail!("commands must be signed; use `driftline ctl`");
        };
        let (key, signature): (PublicKey, _) = (key.parse()?, const_hex::decode_to_array(signature)?);
        let is_operator =
            key == self.engine.key.public_key() || self.engine.in_force().config.operator_keys.contains(&key);
        anyhow::ensure!(is_operator, "the key {key} is neither the engine's nor in `operator_keys`");
        anyhow::ensure!(
            Claim::new(&key, TAG, format!("{challenge} {hash}").as_bytes(), &signature).holds(),
            "the signature is wrong"
        );
        let mut open = self.challenges.lock();
        let fresh = open.iter().position(|(known, issued)| known == challenge && time::now() - issued < CHALLENGE_LIFE);
        open.remove(fresh.context("the challenge has been used, or has expired")?);
        Ok((key, hash.to_owned()))
    }
}

async fn control(State(server): State<Arc<Server>>, request: Request) -> Result<String, Refusal> {
    let (operator, hash) = server.authorise(request.headers()).map_err(refusal(StatusCode::FORBIDDEN))?;
    let body = axum::body::to_bytes(request.into_body(), LARGEST_BODY)
        .await
        .map_err(refusal(StatusCode::PAYLOAD_TOO_LARGE))?;
    if sha256_hex(&body) != hash {
        return Err(refusal(StatusCode::FORBIDDEN)("the body is not the one that was signed"));
    }
    let line = body.iter().position(|byte| *byte == b'\n').map_or(body.len(), |end| end + 1);
    let command = serde_json::from_slice(&body[..line]).map_err(refusal(StatusCode::BAD_REQUEST))?;
    let obeying =
        tokio::task::spawn_blocking(move || server.engine.obey(command, &body.slice(line..), operator.to_string()));
    let answer = obeying.await.map_err(refusal(StatusCode::INTERNAL_SERVER_ERROR))?;
    answer.map(|answer| format!("{answer:#}\n")).map_err(refusal(StatusCode::CONFLICT))
}
