//! How driftline's HTTP clients begin.

use anyhow::Result;
use reqwest::blocking::ClientBuilder;
use reqwest::{Certificate, redirect};

pub const USER_AGENT: &str = concat!("driftline/", env!("CARGO_PKG_VERSION"));

/// It follows no redirect, which could take a secret to another host, or turn a POST into a GET whose success means
/// nothing. `authorities` is PEM, and takes the place of the system's.
pub fn builder(authorities: Option<&[u8]>) -> Result<ClientBuilder> {
    let builder = ClientBuilder::new().redirect(redirect::Policy::none());
    Ok(match authorities {
        Some(pem) => builder.tls_certs_only(Certificate::from_pem_bundle(pem)?),
        None => builder,
    })
}
