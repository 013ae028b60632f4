//! The dashboard: a static page, and the one address that it polls. `docs/dashboard.md` describes it.
//!
//! ```text
//! page ─ access ─ desk ─ view ─┬─ the workers, for streams and actors
//!                              ├─ the board, for alerts and verdicts ◄─ follower ◄─ Kafka
//!                              └─ the metrics, for health
//! ```
//!
//! None of it runs until somebody looks.

mod access;
mod board;
mod desk;
mod follower;
mod health;
mod view;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

pub use self::access::Access;
use self::desk::Desk;
use crate::engine::Engine;

/// Nothing from elsewhere, nothing inline, and no string may become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

macro_rules! files {
    ($($type:literal: $($name:literal)*;)*) => {
        &[
            ("/", "text/html; charset=utf-8", include_bytes!("page/index.html")),
            $($((concat!("/dashboard/", $name), $type, include_bytes!(concat!("page/", $name))),)*)*
        ]
    };
}

/// Each one's path, type and contents.
const FILES: &[(&str, &str, &[u8])] = files! {
    "text/javascript": "main.js" "alert.js" "charts.js" "dom.js" "fleet.js" "side.js" "stream.js" "words.js";
    "text/javascript": "vendor/uPlot.iife.min.js";
    "text/css": "style.css" "vendor/uPlot.min.css";
    "font/woff2": "vendor/inter.woff2";
    "image/svg+xml": "icon.svg";
    "text/plain": "vendor/uPlot.LICENSE" "vendor/inter.LICENSE";
};

/// `address` is the one that is listened on.
pub fn routes(engine: Arc<Engine>, access: &Access, address: SocketAddr) -> Router {
    if !access.is_served_on(address) {
        let text = format!(
            "driftline serves /metrics, /healthz and /readyz\nThe dashboard is {}\n",
            access.whereabouts(address)
        );
        return Router::new().route("/", get(async || text));
    }
    let view = Router::new().route("/dashboard/view", get(desk::answer)).with_state(Arc::new(Desk::new(engine)));
    let all = FILES.iter().fold(view, |routes, &(path, kind, contents)| {
        routes.route(path, get(move || async move { ([(header::CONTENT_TYPE, kind)], contents) }))
    });
    all.route_layer(from_fn_with_state(access.clone(), guard))
}

async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    let response = match access.admit(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => (StatusCode::FORBIDDEN, refusal).into_response(),
    };
    (HEADERS, response).into_response()
}
