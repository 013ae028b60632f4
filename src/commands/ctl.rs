//! `ctl` and `inspect`: signed commands to a running engine.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use driftline_client::SecretKey;
use driftline_operators::model::{CODEBOOK_FILE, ENCODER_FILE, MANIFEST_FILE, Manifest, sha256_hex};
use driftline_operators::time::{self, Time};
use serde_json::{Value, json};

use super::{ConfigFile, DEFAULT_ADDRESS};
use crate::config::load_key;
use crate::engine::command::{Choice, Command, Party, Scope, Stake, Target};
use crate::failure::usage;
use crate::http::{WARRANT_HEADER, warrant};
use crate::storage::part::Opened;
use crate::storage::{Store, sealed};
use crate::terminal::Form;

#[derive(clap::Args)]
struct Access {
    /// The engine's --listen address
    #[arg(long, global = true, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    engine: String,
    /// A key from the engine's `operator_keys` [default: the engine's own, which --config leads to]
    #[arg(long, global = true, value_name = "FILE")]
    key: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    form: Form,
}

#[derive(clap::Args)]
pub struct Inspect {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub struct Ctl {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Close a stream's alerts and set its readings aside, for maintenance
    Mute {
        #[command(flatten)]
        target: Target,
        /// How long, such as 90m, 4h or 2d
        #[arg(long = "for", value_name = "SPAN", value_parser = span)]
        span: Time,
    },
    /// End a mute now
    Unmute(Target),
    /// Forget what a stream has learnt, after its sensor was swapped; this also ends a quarantine
    Rebaseline(Target),
    /// Close a finished stream's alerts and free its state
    Retire(Target),
    /// Give streams the history that `replay --save-state` saved
    Import { file: PathBuf },
    /// Read the config, the key registry and the models again, as SIGHUP does
    Reload,
    /// Take a snapshot now
    Snapshot,
    /// Mine the fleet's recent past for a new codebook, and propose it
    Remine(Scope),
    /// Show the model in force and the standing proposal
    Proposal {
        #[command(flatten)]
        scope: Scope,
        /// Also copy the proposal from the storage that --config names into this model folder, to try with `replay`
        #[arg(long, value_name = "DIR")]
        save: Option<PathBuf>,
    },
    /// Put the standing proposal in force
    Promote(Choice),
    /// Go back to the model that the last promotion replaced
    Demote(Scope),
    /// Show each actor's standing and weight
    Actors(Scope),
    /// Show the fleet views: occupancy, online clusters, motifs and rules
    Fleet(Scope),
    /// Trust an actor: this ends its exclusion or its probation, and clears its failures
    Reinstate(Party),
    /// Retract all that an actor has contributed, as after the theft of its key
    Exclude(Party),
    /// Uphold an actor's contradicted claims about a stream, and let its held messages through
    Release(Stake),
    /// Refute those claims, and drop those messages
    Discard(Stake),
    /// Give an actor custody of a stream, when the holder cannot sign a handoff
    Assign {
        #[command(flatten)]
        stake: Stake,
        /// The event time from which it holds the stream, in RFC 3339
        #[arg(long, value_name = "TIME")]
        from: jiff::Timestamp,
    },
}

fn span(text: &str) -> Result<Time, String> {
    let span: jiff::Span = text.parse().map_err(|_| "write it as 90m, 4h or 2d")?;
    let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| "give it in days")?;
    Time::try_from(duration.as_micros()).ok().filter(|span| *span > 0).ok_or_else(|| "it must be positive".into())
}

impl Inspect {
    pub fn run(self) -> Result<()> {
        print(self.access.form, &self.access.connect()?.send(&Command::Inspect(self.target), &[])?)
    }
}

impl Ctl {
    pub fn run(self) -> Result<()> {
        let (client, form) = (self.access.connect()?, self.access.form);
        let command = match self.action {
            Action::Mute { target, span } => Command::Mute { target, until: time::now().saturating_add(span) },
            Action::Unmute(target) => Command::Unmute(target),
            Action::Rebaseline(target) => Command::Rebaseline(target),
            Action::Retire(target) => Command::Retire(target),
            Action::Import { file } => {
                return print(form, &client.import(&file).with_context(|| file.display().to_string())?);
            }
            Action::Reload => Command::Reload,
            Action::Snapshot => Command::Snapshot,
            Action::Remine(scope) => Command::Remine(scope),
            Action::Proposal { scope, save } => {
                let answer = client.send(&Command::Proposal(scope), &[])?;
                if let Some(folder) = save {
                    let model = answer["proposal"]["model"].as_str();
                    let model = model.context("no proposal stands\n  help: `ctl remine` makes one")?;
                    save_model(&Store::open(&self.access.config.load()?)?, model, &folder)?;
                }
                return print(form, &answer);
            }
            Action::Promote(choice) => Command::Promote(choice),
            Action::Demote(scope) => Command::Demote(scope),
            Action::Actors(scope) => return print_trust(form, &client.send(&Command::Actors(scope), &[])?),
            Action::Fleet(scope) => Command::Fleet(scope),
            Action::Reinstate(party) => return print_trust(form, &client.send(&Command::Reinstate(party), &[])?),
            Action::Exclude(party) => return print_trust(form, &client.send(&Command::Exclude(party), &[])?),
            Action::Release(stake) => Command::Release(stake),
            Action::Discard(stake) => Command::Discard(stake),
            Action::Assign { stake, from } => Command::Assign { stake, from: from.as_microsecond() },
        };
        print(form, &client.send(&command, &[])?)
    }
}

fn save_model(store: &Store, model: &str, folder: &Path) -> Result<()> {
    let is_free = [ENCODER_FILE, CODEBOOK_FILE, MANIFEST_FILE].iter().all(|name| !folder.join(name).exists());
    anyhow::ensure!(is_free, usage(format!("{} holds a model already", folder.display()), "give --save a new folder"));
    let hashes = Manifest::parse(&store.get_file(model)?)?.sha256;
    for (name, hash) in [(ENCODER_FILE, &*hashes.encoder), (CODEBOOK_FILE, &hashes.codebook), (MANIFEST_FILE, model)] {
        let file = store.get_file(hash)?;
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(folder.join(name), file)).map_err(|error| {
            usage(format!("{}: {error}", folder.display()), "give --save a folder that you may write to")
        })?;
    }
    Ok(())
}

fn print(form: Form, answer: &Value) -> Result<()> {
    form.printer().answer(&format!("{answer:#}"))
}

fn print_trust(form: Form, records: &Value) -> Result<()> {
    let records = records.as_array().context("the engine gave no list")?;
    form.printer().list(records, &["actor_id", "standing", "weight", "summary"])
}

struct Client {
    http: reqwest::blocking::Client,
    url: String,
    key: SecretKey,
}

impl Access {
    fn connect(&self) -> Result<Client> {
        let key = match &self.key {
            Some(path) => load_key(path, "give --key a file that `driftline keygen` wrote")?,
            None => self.config.load()?.load_engine_key()?,
        };
        // The engine speaks plain HTTP, so the system need have no certificates.
        let http = crate::web::builder(None)?.no_proxy().tls_certs_only([]);
        Ok(Client {
            http: http.timeout(Duration::from_secs(300)).build()?,
            key,
            url: format!("http://{}/control", self.engine.trim_start_matches("http://").trim_end_matches('/')),
        })
    }
}

impl Client {
    fn post(&self, url: &str, warrant: &str, body: &[u8]) -> Result<String> {
        let response = self.http.post(url).header(WARRANT_HEADER, warrant).body(body.to_vec()).send();
        let response = response
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("no engine answers at {url}; give its address with --engine"))?;
        let (status, text) = (response.status(), response.text()?);
        let is_engine = status != reqwest::StatusCode::NOT_FOUND;
        ensure!(is_engine, usage(format!("what answers at {url} is not an engine"), "give its address with --engine"));
        ensure!(status.is_success(), "{}", if text.is_empty() { status.to_string() } else { text.trim_end().into() });
        Ok(text)
    }

    fn send(&self, command: &Command, attachment: &[u8]) -> Result<Value> {
        let body = [&serde_json::to_vec(command)?[..], b"\n", attachment].concat();
        let challenge = self.post(&format!("{}/challenge", self.url), "", &[])?;
        Ok(serde_json::from_str(&self.post(&self.url, &warrant(&self.key, &challenge, &body), &body)?)?)
    }

    fn import(&self, path: &Path) -> Result<Value> {
        let parts = || {
            let mut file = BufReader::new(File::open(path).map_err(|error| usage(error, "check the path"))?);
            anyhow::Ok(std::iter::from_fn(move || sealed::read_next(&mut file).transpose()))
        };
        // A damaged file imports nothing.
        parts()?.try_for_each(|part| Opened::new(&part?).map(drop))?;
        let import = |part: Result<bytes::Bytes>| {
            let part = part?;
            self.send(&Command::Import { sha256: sha256_hex(&part) }, &part)?["imported"]
                .as_u64()
                .context("the engine gave no count")
        };
        Ok(json!({"imported": parts()?.map(import).sum::<Result<u64>>()?}))
    }
}
