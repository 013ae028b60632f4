//! An HTTP server on a thread of its own.

use std::net::{SocketAddr, TcpListener};

use anyhow::Result;
use axum::Router;

use crate::failure::usage;

/// Gives `routes`, and then the caller, the address that was bound.
pub fn serve(address: &str, routes: impl FnOnce(SocketAddr) -> Router) -> Result<SocketAddr> {
    let listener = TcpListener::bind(address).map_err(|error| {
        usage(format!("cannot listen on {address}: {error}"), "choose another address with --listen")
    })?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let (routes, runtime) = (routes(address), tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let serving = async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await };
    std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(serving))?;
    Ok(address)
}
