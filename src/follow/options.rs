//! The options of live sources, and the source that they describe.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;
use driftline_input::{Fields, TableOptions};
use driftline_operators::domain::Channel;
use driftline_operators::time::{HOUR, Time, now};
use reqwest::Url;
use reqwest::blocking::Client;
use rumqttc::{MqttOptions, Transport};

use super::aircraft::{Location, Readsb};
use super::coops::{self, Coops};
use super::mqtt::Mqtt;
use super::opensky::{self, Account, Area, OpenSky};
use super::payload::Payloads;
use super::topic::Pattern;
use super::{Source, web};
use crate::failure::usage;

const SECRET_VARIABLE: &str = "DRIFTLINE_SOURCE_SECRET";
const DATUMS: [&str; 11] = ["STND", "MLLW", "MLW", "MSL", "MTL", "MHW", "MHHW", "NAVD", "IGLD", "LWD", "CRD"];
/// The flight pipeline tests no hop that is much longer.
const USEFUL_INTERVAL: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(next_help_heading = "Live sources")]
#[command(group(ArgGroup::new("source").args(["files", "coops", "opensky", "readsb", "mqtt"]).required(true)))]
#[group(conflicts_with_all = ["files", "rate"])]
pub struct Follow {
    /// Follow these NOAA CO-OPS stations, such as 8771450,8518750
    #[arg(long, value_name = "STATIONS", value_delimiter = ',', value_parser = station)]
    coops: Vec<String>,
    /// Follow OpenSky's aircraft within SOUTH,WEST,NORTH,EAST in degrees, or in the `world`
    #[arg(long, value_name = "AREA", allow_hyphen_values = true)]
    opensky: Option<Area>,
    /// Follow a receiver's aircraft.json
    #[arg(long, value_name = "URL|FILE")]
    readsb: Option<String>,
    /// Follow a broker, such as mqtt://HOST or mqtts://HOST:8883
    #[arg(long, value_name = "URL", requires = "topics")]
    mqtt: Option<String>,

    /// The folder that keeps the place, and what Kafka has not yet taken [default: publish-PIPELINE-SOURCE]
    #[arg(long, value_name = "DIR")]
    pub(super) state: Option<PathBuf>,
    /// Stop reading the source while this much waits for Kafka
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) backlog_mib: u32,
    /// Seconds between polls [default: 180 for CO-OPS, 1 for readsb, and for OpenSky what a day's credits allow]
    #[arg(long, value_name = "SECONDS", value_parser = interval, conflicts_with = "mqtt")]
    every: Option<Duration>,
    /// Poll once, send what is new, and exit
    #[arg(long, conflicts_with = "mqtt")]
    pub(super) once: bool,
    /// CO-OPS, OpenSky: the address of a mirror or proxy, in place of the service's own
    #[arg(long, value_name = "URL", conflicts_with_all = ["readsb", "mqtt"])]
    url: Option<String>,
    /// CO-OPS: where a new station begins, such as 2025-01-31 or 2025-01-31T12:00Z [default: an hour ago]
    #[arg(long, value_name = "TIME", value_parser = instant, conflicts_with_all = ["opensky", "readsb", "mqtt"])]
    since: Option<Time>,
    /// CO-OPS: what levels are measured from
    #[arg(long, default_value = DATUMS[0], value_parser = DATUMS, conflicts_with_all = ["opensky", "readsb", "mqtt"])]
    datum: String,
    /// OpenSky: where tokens come from, if not from OpenSky
    #[arg(long, value_name = "URL", requires = "user", conflicts_with = "mqtt")]
    token_url: Option<String>,
    /// MQTT's user name, or OpenSky's client id. The secret is in --secret-file, or in DRIFTLINE_SOURCE_SECRET
    #[arg(long, value_name = "NAME", conflicts_with_all = ["coops", "readsb"])]
    user: Option<String>,
    /// A file that holds only the password or client secret. It is read again at each sign-in
    #[arg(long, value_name = "FILE", requires = "user")]
    secret_file: Option<PathBuf>,
    /// Trust these PEM certificates, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// MQTT: a PEM certificate to show to the broker
    #[arg(long, value_name = "FILE", requires_all = ["cert_key_file", "ca_file", "topics"])]
    cert_file: Option<PathBuf>,
    /// MQTT: that certificate's private key
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    cert_key_file: Option<PathBuf>,
    /// MQTT: a topic filter, in which {stream} and {channel} stand for levels that name those
    #[arg(long = "topic", value_name = "FILTER", conflicts_with_all = ["coops", "opensky", "readsb"])]
    topics: Vec<Pattern>,
    /// MQTT: the name of the session [default: a random one, kept in the state folder]
    #[arg(long, value_name = "NAME", requires = "topics", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    client_id: Option<String>,
    /// MQTT: pass on only messages that devices have signed, which needs no --actor
    #[arg(long, requires = "topics")]
    pub signed_only: bool,
}

fn station(text: &str) -> Result<String, &'static str> {
    let is_id = text.len() == 7 && text.bytes().all(|letter| letter.is_ascii_alphanumeric());
    is_id.then(|| text.into()).ok_or("a station's id has seven characters, such as 8771450")
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.05..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("give seconds, from 0.05 to 86400")
}

fn instant(text: &str) -> Result<Time, &'static str> {
    let instant = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}T00:00Z").parse()).ok();
    let time = instant.map(|instant| instant.as_microsecond()).filter(|time| (0..now()).contains(time));
    time.ok_or("give a date, or a time with its zone, between 1970 and now")
}

/// The text is never quoted, as it may hold a password.
fn address(option: &str, text: &str, schemes: [&str; 2]) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme()) && url.has_host());
    let [plain, secure] = schemes;
    let url = url.ok_or_else(|| {
        usage(format!("{option} is not an address"), format!("begin it with {plain}:// or {secure}://"))
    })?;
    if url.password().is_some() || !url.username().is_empty() {
        let problem = format!("{option} holds a name or password, which other users of this machine can see");
        return Err(usage(problem, "take it out; MQTT and OpenSky have --user and --secret-file"));
    }
    Ok(url)
}

fn web_address(option: &str, text: &str) -> Result<Url> {
    address(option, text, ["http", "https"])
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| usage(format!("{}: {error}", path.display()), "check the path"))
}

pub struct Login {
    pub user: String,
    file: Option<PathBuf>,
}

impl Login {
    pub fn secret(&self) -> Result<String> {
        let secret = match &self.file {
            Some(path) => String::from_utf8(read(path)?).ok(),
            None => std::env::var(SECRET_VARIABLE).ok(),
        };
        let remedy = format!("put it, as text, in the file that --secret-file names or in {SECRET_VARIABLE}");
        Ok(secret.ok_or_else(|| usage("--user has no secret", remedy))?.trim_end_matches(['\r', '\n']).into())
    }
}

/// The pipeline that the readings are for.
pub struct Target<'a> {
    pub pipeline: &'a str,
    pub kind: &'a str,
    pub audience: String,
    pub tables: &'a TableOptions,
}

impl Follow {
    pub(super) fn source_name(&self) -> &'static str {
        match self {
            Self { mqtt: Some(_), .. } => "mqtt",
            Self { opensky: Some(_), .. } => "opensky",
            Self { readsb: Some(_), .. } => "readsb",
            _ => "coops",
        }
    }

    /// What must stay the same for as long as a state folder is used. Another datum would be a step in every level.
    pub(super) fn purpose(&self) -> String {
        if self.coops.is_empty() { self.source_name().into() } else { format!("coops on datum {}", self.datum) }
    }

    pub(super) fn check(&self, target: &Target) -> Result<()> {
        let kind = if self.coops.is_empty() { "flight" } else { "tide" };
        if self.mqtt.is_none() && target.kind != kind {
            return Err(usage(
                format!("--{} is for a {kind} pipeline", self.source_name()),
                format!("give --pipeline {kind}"),
            ));
        }
        if self.opensky.is_some() && self.user.is_some() && self.url.is_some() && self.token_url.is_none() {
            return Err(usage("OpenSky's token would go to another server", "give --token-url with --url"));
        }
        Ok(())
    }

    /// `id` is that of the state folder. A trial has none that lasts, so the broker is to keep nothing for it.
    pub(super) fn source(
        &self,
        target: &Target,
        channels: &'static [Channel],
        id: &str,
        is_trial: bool,
    ) -> Result<Box<dyn Source>> {
        let login = self.user.clone().map(|user| Login { user, file: self.secret_file.clone() });
        let url = |own| web_address("--url", self.url.as_deref().unwrap_or(own));
        Ok(if let Some(broker) = &self.mqtt {
            let fields = Fields::new(channels, target.tables)?;
            let payloads = Payloads::new(self.topics.clone(), channels, fields, self.signed_only);
            Box::new(Mqtt { options: self.session(broker, id, is_trial)?, login, payloads })
        } else if let Some(area) = self.opensky {
            let interval =
                self.interval(area.affordable_interval(login.is_some()), if login.is_some() { 5 } else { 10 })?;
            if interval > USEFUL_INTERVAL {
                tracing::warn!(
                    "polls will be {interval:?} apart, and most fault tests need {USEFUL_INTERVAL:?} or less; a day's \
                    credits pay for that with --user and an area of up to 25 square degrees"
                );
            }
            let token_url = web_address("--token-url", self.token_url.as_deref().unwrap_or(opensky::TOKEN_URL))?;
            let account = login.map(|login| Account { login, token_url, token: None });
            Box::new(OpenSky { client: self.client()?, url: url(opensky::URL)?, area, account, interval })
        } else if let Some(place) = &self.readsb {
            let location = if place.contains("://") {
                Location::Web(self.client()?, web_address("--readsb", place)?)
            } else {
                Location::File(place.into())
            };
            Box::new(Readsb { location, interval: self.interval(Duration::from_secs(1), 0)? })
        } else {
            Box::new(Coops {
                client: self.client()?,
                url: url(coops::URL)?,
                datum: self.datum.clone(),
                interval: self.interval(Duration::from_secs(180), 60)?,
                since: self.since.unwrap_or_else(|| now() - HOUR),
                stations: self.coops.iter().map(|station| (station.clone(), Time::MIN)).collect(),
            })
        })
    }

    /// A public service is not asked more often than `least_seconds`.
    fn interval(&self, usual: Duration, least_seconds: u64) -> Result<Duration> {
        match self.every {
            Some(every) if every.as_secs() < least_seconds && self.url.is_none() => {
                Err(usage("the service has nothing new that often", format!("give --every {least_seconds} or more")))
            }
            every => Ok(every.unwrap_or(usual)),
        }
    }

    fn client(&self) -> Result<Client> {
        let authorities = self.ca_file.as_deref().map(read).transpose()?;
        web::client(authorities.as_deref()).map_err(|error| usage(format!("{error:#}"), "see --ca-file"))
    }

    fn session(&self, broker: &str, id: &str, is_trial: bool) -> Result<MqttOptions> {
        let url = address("--mqtt", broker, ["mqtt", "mqtts"])?;
        let is_secure = url.scheme() == "mqtts";
        if url.path().len() > 1 {
            return Err(usage("--mqtt has a path", "give topics with --topic"));
        }
        if is_trial && self.client_id.is_some() {
            return Err(usage(
                "--print would take the messages that are kept for that session",
                "leave out --client-id",
            ));
        }
        // Every broker takes an id of up to 23 letters and digits.
        let id = self.client_id.clone().unwrap_or_else(|| format!("driftline{id}"));
        let port = url.port().unwrap_or(if is_secure { 8883 } else { 1883 });
        let mut options = MqttOptions::new(id, url.host_str().unwrap_or_default(), port);
        let identity = self.cert_file.as_deref().zip(self.cert_key_file.as_deref());
        let identity = identity.map(|(certificate, key)| anyhow::Ok((read(certificate)?, read(key)?))).transpose()?;
        let transport = match (is_secure, &self.ca_file) {
            (true, Some(authorities)) => Transport::tls(read(authorities)?, identity, None),
            (true, None) => Transport::tls_with_default_config(),
            (false, Some(_)) => return Err(usage("mqtt:// has no TLS, so --ca-file would do nothing", "use mqtts://")),
            (false, None) => Transport::Tcp,
        };
        options.set_transport(transport).set_clean_session(is_trial).set_keep_alive(Duration::from_secs(30));
        Ok(options)
    }
}
