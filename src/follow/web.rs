//! HTTP requests that are bounded in time and size, and that heed a server's request to slow down.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::HeaderMap;

use crate::web::{USER_AGENT, builder};

/// All the world's aircraft take about 2 MB, and a month of water levels under 1 MB.
const MOST_BYTES: u64 = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);
/// For a server that does not say.
pub const USUAL_WAIT: Duration = Duration::from_secs(300);
/// OpenSky's credits come back within a day.
const LONGEST_WAIT_SECONDS: i64 = 86_400;

#[derive(Debug, thiserror::Error)]
#[error("the server is limiting requests, so the next waits {} s", .0.as_secs())]
pub struct Throttled(pub Duration);

pub fn client(authorities: Option<&[u8]>) -> Result<Client> {
    Ok(builder(authorities)?.user_agent(USER_AGENT).connect_timeout(Duration::from_secs(10)).build()?)
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Reply {
    /// The body, if the status is a success.
    pub fn success(self) -> Result<Vec<u8>> {
        let excerpt = || String::from_utf8_lossy(&self.body[..self.body.len().min(200)]).into_owned();
        ensure!(self.status.is_success(), "the server answered {}: {:?}", self.status, excerpt().trim());
        Ok(self.body)
    }
}

pub fn fetch(request: RequestBuilder) -> Result<Reply> {
    // A query may hold a key.
    let response = request.timeout(TIMEOUT).send().map_err(|error| anyhow!(error.without_url()))?;
    let status = response.status();
    match (status, wait_asked(response.headers(), jiff::Timestamp::now())) {
        (StatusCode::TOO_MANY_REQUESTS, wait) | (StatusCode::SERVICE_UNAVAILABLE, wait @ Some(_)) => {
            Err(Throttled(wait.unwrap_or(USUAL_WAIT)).into())
        }
        _ => Ok(Reply { status, body: read_bounded(response)? }),
    }
}

pub fn read_bounded(source: impl Read) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut body).context("the answer was cut short")?;
    ensure!(body.len() as u64 <= MOST_BYTES, "the answer is over the limit of {} MiB", MOST_BYTES >> 20);
    Ok(body)
}

fn wait_asked(headers: &HeaderMap, now: jiff::Timestamp) -> Option<Duration> {
    let text = headers.get("x-rate-limit-retry-after-seconds").or(headers.get("retry-after"))?.to_str().ok()?.trim();
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let seconds: i64 = text.parse().ok().or_else(|| Some(until()?.as_second() - now.as_second()))?;
    Some(Duration::from_secs(seconds.clamp(1, LONGEST_WAIT_SECONDS).unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_asking_for_a_wait_is_read() {
        let cases = [
            ("x-rate-limit-retry-after-seconds", "7200", Some(7200)),
            ("retry-after", "0", Some(1)),
            ("retry-after", "99999999999", Some(86_400)),
            ("retry-after", "Thu, 01 Jan 1970 00:02:00 GMT", Some(120)),
            ("retry-after", "soon", None),
        ];
        for (name, value, seconds) in cases {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(wait_asked(&headers, jiff::Timestamp::UNIX_EPOCH), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
