//! Requests to one target, and what its answers mean. Nothing that it logs or returns holds the URL or a secret.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use driftline_operators::time::{self, SECOND, Time};
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{StatusCode, Url};

use super::settings::Target;
use super::status::Meters;
use crate::failure::usage;
use crate::secret::Secret;
use crate::web;

const USUAL_TIMEOUT_SECONDS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
/// An answer is read only so that its connection can be used again.
const MOST_ANSWER_BYTES: u64 = 64 << 10;

pub fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| usage("its URL is not one of HTTP", "give the whole of it, as in http://localhost:9093"))
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Taken,
    /// The fault lies in what was sent, so sending it again cannot help.
    Refused(StatusCode),
    /// Try again after this long.
    Later(Duration),
}

enum Credentials {
    None,
    Bearer(Secret),
    Basic(Secret, Secret),
}

pub struct Endpoint {
    pub name: String,
    client: Client,
    url: Url,
    credentials: Credentials,
    timeout: Duration,
    meters: Meters,
}

impl Endpoint {
    /// `path` follows that of the target's URL.
    pub fn new(name: &str, target: &Target, path: &[&str], meters: Meters) -> Result<Self> {
        let build = || {
            let url = target.url.as_ref().ok_or_else(|| usage("it has no `url`", "add one"))?;
            let mut url = parse_url(&url.reveal()?)?;
            let has_own = !url.username().is_empty() || url.password().is_some();
            let credentials = match (&target.bearer_token, &target.username, &target.password) {
                (None, None, None) => Credentials::None,
                (Some(token), None, None) if !has_own => Credentials::Bearer(token.clone()),
                (None, Some(user), Some(password)) if !has_own => Credentials::Basic(user.clone(), password.clone()),
                _ => {
                    let remedy = "give one of `bearer_token`, `username` with `password`, or a user in the URL";
                    return Err(usage("its credentials are incomplete, or of two kinds", remedy));
                }
            };
            if !path.is_empty() && !url.path().ends_with(&path.join("/")) {
                url.path_segments_mut().expect("URLs of HTTP have paths").pop_if_empty().extend(path);
            }
            let client = web::builder(None)?.user_agent(web::USER_AGENT).build()?;
            let timeout = Duration::from_secs(target.timeout_seconds.unwrap_or(USUAL_TIMEOUT_SECONDS).into());
            let endpoint = Self { name: name.into(), client, url, credentials, timeout, meters };
            let unusable = |_| usage("its URL or token cannot go in a request", "look for line breaks in them");
            endpoint.request()?.build().map_err(unusable)?;
            Ok(endpoint)
        };
        build().with_context(|| format!("the target {name:?}"))
    }

    fn request(&self) -> Result<RequestBuilder> {
        let request = self.client.post(self.url.clone()).timeout(self.timeout).header(CONTENT_TYPE, "application/json");
        Ok(match &self.credentials {
            Credentials::None => request,
            Credentials::Bearer(token) => request.bearer_auth(token.reveal()?),
            Credentials::Basic(user, password) => request.basic_auth(user.reveal()?, Some(password.reveal()?)),
        })
    }

    /// Makes one attempt, after `failures` in a row.
    pub fn post(&self, failures: u32, complete: impl FnOnce(RequestBuilder) -> Result<RequestBuilder>) -> Answer {
        let sent = self.request().and_then(complete).and_then(|it| it.send().map_err(|it| it.without_url().into()));
        let (error, asked) = match sent {
            Ok(response) => {
                let (status, asked) = (response.status(), response.headers().get(RETRY_AFTER));
                let asked = asked.and_then(|asked| retry_after(asked.to_str().ok()?, time::now()));
                _ = std::io::copy(&mut response.take(MOST_ANSWER_BYTES), &mut std::io::sink());
                if let Some(answer) = last_word(status) {
                    if failures > 0 {
                        tracing::info!(to = self.name, "a target answers again");
                    }
                    self.meters.failing.set(0);
                    return answer;
                }
                (anyhow!("it answered {status}"), asked)
            }
            Err(error) => (error, None),
        };
        self.meters.failing.set(1);
        self.meters.retries.inc();
        tracing::warn!(to = self.name, error = format!("{error:#}"), "a request failed, and will be made again");
        Answer::Later(backoff(failures).max(asked.unwrap_or_default()))
    }
}

/// A wrong token or path would refuse every record alike, so such answers are not the last word on any.
fn last_word(status: StatusCode) -> Option<Answer> {
    match status.as_u16() {
        200..300 => Some(Answer::Taken),
        400 | 409 | 413 | 422 => Some(Answer::Refused(status)),
        _ => None,
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_PAUSE)
}

fn retry_after(text: &str, now: Time) -> Option<Duration> {
    let until = || Some((DateTimeParser::new().parse_timestamp(text).ok()?.as_second() - now / SECOND).max(0) as u64);
    Some(Duration::from_secs(text.parse().ok().or_else(until)?).min(LONGEST_ASKED_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_minute() {
        assert_eq!([0, 1, 7, 8, u32::MAX].map(|it| backoff(it).as_millis()), [250, 500, 32_000, 60_000, 60_000]);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
        let cases = [
            ("7", Some(7)),
            ("18446744073709551615", Some(3600)),
            ("Thu, 01 Jan 1970 00:03:00 GMT", Some(80)),
            ("Thu, 01 Jan 1970 00:00:00 GMT", Some(0)),
            ("-1", None),
            ("soon", None),
        ];
        for (text, expected) in cases {
            assert_eq!(retry_after(text, 100 * SECOND).map(|pause| pause.as_secs()), expected, "{text}");
        }
    }
}
