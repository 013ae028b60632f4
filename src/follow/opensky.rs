//! The OpenSky Network's state vectors, within a day's credits.

use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};
use serde::Deserialize;

use super::intake::Intake;
use super::options::Login;
use super::web::{self, Reply};
use super::{Source, aircraft};
use crate::failure::usage;

pub const URL: &str = "https://opensky-network.org/api/states/all";
pub const TOKEN_URL: &str =
    "https://auth.opensky-network.org/auth/realms/opensky-network/protocol/openid-connect/token";
const TOKEN_SECONDS: u32 = 1800;

/// South, west, north and east, or the whole world.
#[derive(Clone, Copy, Debug)]
pub struct Area(Option<[f64; 4]>);

impl FromStr for Area {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "world" {
            return Ok(Self(None));
        }
        let edges: Option<Vec<f64>> = text.split(',').map(|edge| edge.trim().parse().ok()).collect();
        let rises = |low: f64, high: f64, limit: f64| -limit <= low && low < high && high <= limit;
        match edges.as_deref() {
            Some(&[south, west, north, east]) if rises(south, north, 90.0) && rises(west, east, 180.0) => {
                Ok(Self(Some([south, west, north, east])))
            }
            _ => Err("give SOUTH,WEST,NORTH,EAST in degrees, such as 45.8,5.9,47.8,10.5, or `world`"),
        }
    }
}

impl Area {
    /// The shortest interval that a day's credits pay for.
    pub fn affordable_interval(self, is_signed_in: bool) -> Duration {
        let size = self.0.map_or(f64::INFINITY, |[south, west, north, east]| (north - south) * (east - west));
        let cost: u64 = 1 + [25.0, 100.0, 400.0].into_iter().filter(|limit| size > *limit).count() as u64;
        Duration::from_secs((cost * 86_400).div_ceil(if is_signed_in { 4000 } else { 400 }))
    }
}

/// OAuth2 client credentials, and the token that they last bought.
pub struct Account {
    pub login: Login,
    pub token_url: Url,
    /// With the time at which to renew it.
    pub token: Option<(String, Instant)>,
}

impl Account {
    fn token(&mut self, client: &Client) -> Result<&str> {
        let token = match self.token.take() {
            Some(token) if Instant::now() < token.1 => token,
            _ => self.sign_in(client).context("cannot sign in")?,
        };
        Ok(&self.token.insert(token).0)
    }

    /// No part of the answer is quoted, since it may hold a secret.
    fn sign_in(&self, client: &Client) -> Result<(String, Instant)> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
            expires_in: Option<u32>,
        }
        let (secret, asked) = (self.login.secret()?, Instant::now());
        let form: [(&str, &str); 3] =
            [("grant_type", "client_credentials"), ("client_id", &self.login.user), ("client_secret", &secret)];
        let Reply { status, body } = web::fetch(client.post(self.token_url.clone()).form(&form))?;
        if matches!(status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED) {
            let remedy =
                "give the clientId of an API client as --user, and its clientSecret, not your account's password";
            return Err(usage(format!("the credentials were refused with {status}"), remedy));
        }
        ensure!(status.is_success(), "the server answered {status}");
        let grant: Grant = serde_json::from_slice(&body).ok().context("the answer holds no token")?;
        let life = Duration::from_secs(grant.expires_in.unwrap_or(TOKEN_SECONDS).into());
        Ok((grant.access_token, asked + life * 9 / 10))
    }
}

pub struct OpenSky {
    pub client: Client,
    pub url: Url,
    pub area: Area,
    pub account: Option<Account>,
    pub interval: Duration,
}

impl OpenSky {
    fn ask(&mut self) -> Result<Reply> {
        let edges =
            Vec::from_iter(["lamin", "lomin", "lamax", "lomax"].into_iter().zip(self.area.0.into_iter().flatten()));
        let request = self.client.get(self.url.clone()).query(&edges);
        web::fetch(match &mut self.account {
            Some(account) => request.bearer_auth(account.token(&self.client)?),
            None => request,
        })
    }
}

impl Source for OpenSky {
    fn interval(&self) -> Duration {
        self.interval
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<()> {
        let mut reply = self.ask()?;
        if let Some(account) = self.account.as_mut().filter(|_| reply.status == StatusCode::UNAUTHORIZED) {
            account.token = None;
            reply = self.ask()?;
            ensure!(reply.status != StatusCode::UNAUTHORIZED, "the server refused a new token");
        }
        aircraft::take_list(intake, "states.json", &reply.success()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_spreads_a_day_s_credits_over_the_day() {
        let cases = [("0,0,5,5", 216, 22), ("-5,-5,5,5", 432, 44), ("0,0,20,20", 648, 65), ("world", 864, 87)];
        for (area, anonymous, signed_in) in cases {
            let seconds = |is_signed_in| area.parse::<Area>().unwrap().affordable_interval(is_signed_in).as_secs();
            assert_eq!([false, true].map(seconds), [anonymous, signed_in], "{area}");
        }
        for area in ["5,0,0,5", "0,0,95,5", "0,170,5,-170", "0,0,5", "nan,0,5,5"] {
            assert!(area.parse::<Area>().is_err(), "{area}");
        }
    }
}
