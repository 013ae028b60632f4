//! A client for the part of Confluent's Schema Registry API that gives schemas.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use driftline_operators::wire::{Encoding, Schema};
use reqwest::{StatusCode, Url, blocking};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::config::{Attestation, Config};
use crate::secret::Secret;
use crate::web;

/// The least time between requests.
const PACE: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(10);
/// Of an answer, and of a schema with all that it refers to.
const MOST_BYTES: usize = 4 << 20;
const MOST_REFERENCES: usize = 256;
/// The registry's own codes for a subject, a version and a schema that it lacks. A bare 404 may be a proxy's.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RegistryConfig {
    url: String,
    username: Option<Secret>,
    password: Option<Secret>,
    ca_file: Option<PathBuf>,
    #[serde(default)]
    subjects: Vec<String>,
}

impl RegistryConfig {
    pub fn resolve_paths(&mut self, folder: &Path) {
        self.username.iter_mut().chain(&mut self.password).for_each(|secret| secret.resolve_path(folder));
        self.ca_file = self.ca_file.as_ref().map(|file| folder.join(file));
    }

    /// The errors leave it out, since it may hold a password.
    pub fn address(&self) -> Result<Url, String> {
        let url =
            Url::parse(self.url.trim_end_matches('/')).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("`registry.url` must begin with http:// or https://")?;
        let is_bare = url.username().is_empty() && url.password().is_none();
        if !is_bare || self.username.is_some() != self.password.is_some() {
            return Err("give credentials as both `registry.username` and `registry.password`, outside the URL".into());
        }
        Ok(url)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    id: Option<u32>,
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

pub struct Client {
    config: RegistryConfig,
    /// For a feed that anyone may write, the subjects that its schemas must be under.
    subjects: Option<Vec<String>>,
    /// The schema id of each subject's versions.
    versions: BTreeMap<(String, i64), u32>,
    http: Option<blocking::Client>,
    next_request: Instant,
}

impl Client {
    /// `None` if the pipeline has no registry. Nothing is read or sent yet.
    pub fn of(config: &Config, name: &str) -> Option<Self> {
        let pipeline = &config.pipelines[name];
        let registry = pipeline.value.as_ref()?.registry.clone()?;
        let usual = vec![format!("{}-value", config.input_topic(name))];
        let subjects = if registry.subjects.is_empty() { usual } else { registry.subjects.clone() };
        let subjects = (pipeline.attestation == Attestation::None).then_some(subjects);
        Some(Self { config: registry, subjects, versions: BTreeMap::new(), http: None, next_request: Instant::now() })
    }

    pub fn probe(&mut self) -> Result<()> {
        self.get::<Vec<String>>(&["subjects"]).map(drop)
    }

    /// Those of `ids` that are worth asking for. However many a stranger makes up, this takes two requests a subject.
    pub fn narrow(&mut self, ids: &BTreeSet<u32>) -> Result<BTreeSet<u32>> {
        let Some(subjects) = self.subjects.clone() else { return Ok(ids.clone()) };
        let (mut listed, mut has_any) = (BTreeSet::new(), false);
        for subject in &subjects {
            let versions = self.get::<Vec<i64>>(&["subjects", subject, "versions"])?.unwrap_or_default();
            let Some(&newest) = versions.iter().max() else { continue };
            has_any = true;
            // A subject that is deleted for good and made again uses its numbers again, for other ids.
            let (key, id) = ((subject.clone(), newest), self.id_of(subject, newest)?);
            if self.versions.get(&key) != Some(&id) {
                self.versions.retain(|(known, _), _| known != subject);
                self.versions.insert(key, id);
            }
            for version in versions {
                let key = (subject.clone(), version);
                if !self.versions.contains_key(&key) {
                    let id = self.id_of(subject, version)?;
                    self.versions.insert(key.clone(), id);
                }
                listed.insert(self.versions[&key]);
            }
        }
        // Rejecting everything would lose a feed whose subject is only named another way.
        ensure!(has_any, "it has none of the subjects {subjects:?}; list the feed's in `registry.subjects`");
        Ok(ids & &listed)
    }

    /// `None` if the registry says that there is no such schema.
    pub fn schema(&mut self, id: u32) -> Result<Option<Schema>> {
        let Some(found) = self.get::<Registered>(&["schemas", "ids", &id.to_string()])? else { return Ok(None) };
        let encoding = match found.schema_type.as_deref() {
            None | Some("AVRO") => Encoding::Avro,
            Some("PROTOBUF") => Encoding::Protobuf,
            Some(_) => Encoding::Json,
        };
        let (mut references, mut bytes) = (BTreeMap::new(), found.schema.len());
        let mut wanted = found.references.unwrap_or_default();
        while let Some(Reference { name, subject, version }) = wanted.pop() {
            if let std::collections::btree_map::Entry::Vacant(slot) = references.entry(name) {
                let referred = self.version(&subject, version)?;
                wanted.extend(referred.references.unwrap_or_default());
                bytes += slot.insert(referred.schema).len();
            }
            let fits = references.len() <= MOST_REFERENCES && bytes <= MOST_BYTES;
            ensure!(fits, "schema {id} has over {MOST_REFERENCES} references or 4 MiB; put a smaller one in `schemas`");
        }
        Ok(Some(Schema { encoding, text: found.schema, references }))
    }

    fn id_of(&mut self, subject: &str, version: i64) -> Result<u32> {
        self.version(subject, version)?.id.context("it gave a version without an id")
    }

    fn version(&mut self, subject: &str, version: i64) -> Result<Registered> {
        let found = self.get(&["subjects", subject, "versions", &version.to_string()])?;
        found.with_context(|| format!("it lacks version {version} of the subject {subject:?}"))
    }

    fn connect(&self) -> Result<blocking::Client> {
        let read = |file: &Path| std::fs::read(file).with_context(|| format!("`registry.ca_file`: {}", file.display()));
        let authorities = self.config.ca_file.as_deref().map(read).transpose()?;
        Ok(web::builder(authorities.as_deref())?.timeout(TIMEOUT).build()?)
    }

    fn get<Answer: DeserializeOwned>(&mut self, path: &[&str]) -> Result<Option<Answer>> {
        std::thread::sleep(self.next_request.saturating_duration_since(Instant::now()));
        self.next_request = Instant::now() + PACE;
        let mut url = self.config.address().map_err(anyhow::Error::msg)?;
        url.path_segments_mut().expect("an HTTP address has a path").pop_if_empty().extend(path);
        // Topics still hold messages whose schemas have been retired.
        url.set_query(Some("deleted=true").filter(|_| path.len() > 1 && path[0] == "subjects"));
        // A failure drops the client, so that a certificate that was replaced is read again.
        let http = self.http.take().map_or_else(|| self.connect(), Ok)?;
        let mut request = http.get(url.clone());
        if let Some((username, password)) = self.config.username.as_ref().zip(self.config.password.as_ref()) {
            request = request.basic_auth(username.reveal()?, Some(password.reveal()?));
        }
        let (response, mut body) = (request.send()?, Vec::new());
        let status = response.status();
        response.take(MOST_BYTES as u64 + 1).read_to_end(&mut body)?;
        ensure!(body.len() <= MOST_BYTES, "{url} gave over 4 MiB");
        self.http = Some(http);

        #[derive(Deserialize)]
        struct Failure {
            error_code: u32,
        }
        let is_absent = || serde_json::from_slice(&body).is_ok_and(|it: Failure| NOT_FOUND.contains(&it.error_code));
        match status {
            StatusCode::OK => {
                serde_json::from_slice(&body).map(Some).with_context(|| format!("{url} is no registry's"))
            }
            StatusCode::NOT_FOUND if is_absent() => Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                bail!("{url} gave {status}; see `registry.username` and `registry.password`")
            }
            _ => bail!("{url} gave {status}; see `registry.url`, and the registry's log"),
        }
    }
}
