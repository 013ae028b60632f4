//! The keys, settings and models in force, as files named by their hashes. An epoch records the hash of the root file.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use driftline_operators::model::{self, Encoder, Model, sha256_hex};
use driftline_operators::pipeline::{Files, Pipeline, Settings, Setup};
use driftline_operators::registry::Registry;
use serde::{Deserialize, Serialize};

use crate::config::{Attestation, Config, read_text};
use crate::failure::usage;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Root {
    format: u32,
    keys: String,
    pipelines: Vec<PipelineEntry>,
}

#[derive(Serialize, Deserialize)]
struct PipelineEntry {
    name: String,
    kind: String,
    topic: String,
    audience: Option<String>,
    settings: Settings,
    /// The manifest, the codebook and the ONNX file.
    model: [String; 3],
}

#[derive(Clone)]
pub struct Bundle {
    pub setup: Arc<Setup>,
    /// Each pipeline's input.
    pub topics: Vec<String>,
}

impl Bundle {
    /// Reads the files that the config names, and tries each model.
    pub fn from_config(config: &Config) -> Result<Self> {
        let signed = config.pipelines.values().any(|pipeline| pipeline.attestation == Attestation::Signed);
        let remedy = "this is the key registry: `driftline keygen --help` shows how to write it";
        let file = config.keys.display();
        let keys = if signed {
            read_text(&config.keys).map_err(|error| usage(format!("{file}: {error}"), remedy))?
        } else {
            String::new()
        };
        Registry::parse(&keys).map_err(|error| usage(format!("{file}: {}", error.trim_end()), remedy))?;
        Self::with_keys(config, keys)
    }

    pub fn with_keys(config: &Config, keys: String) -> Result<Self> {
        model::runtime::load(config.onnx_runtime.as_deref())?;
        let mut files = BTreeMap::new();
        let mut add = |bytes: Bytes| {
            let hash = sha256_hex(&bytes);
            files.insert(hash.clone(), bytes);
            hash
        };
        let mut root = Root { format: FORMAT, keys: add(keys.into()), pipelines: Vec::new() };
        for (name, pipeline) in &config.pipelines {
            let kind = driftline_pipelines::kind(config.kind_of(name)).context("no such kind")?;
            let model = match &pipeline.model {
                None => kind.model.map(Bytes::from_static),
                Some(folder) => {
                    let tried = Model::read_files(folder).and_then(|[manifest, codebook, onnx]| {
                        let model = Model::from_files(&manifest, &codebook, onnx.clone().into())?;
                        model.check_fits(&(kind.domain)().profile())?;
                        Encoder::new(&model.onnx, &model.manifest).map(|_| [manifest, codebook, onnx].map(Bytes::from))
                    });
                    let remedy =
                        format!("or remove `pipelines.{name}.model`, to use the one that comes with driftline");
                    tried.map_err(|error| usage(format!("the model in {}: {error}", folder.display()), remedy))?
                }
            };
            root.pipelines.push(PipelineEntry {
                name: name.clone(),
                kind: kind.name.into(),
                topic: config.input_topic(name),
                audience: (pipeline.attestation == Attestation::Signed).then(|| config.audience(name)),
                settings: pipeline.settings(),
                model: model.map(&mut add),
            });
        }
        let root = add(serde_json::to_vec(&root)?.into());
        Self::from_files(&Files { root, by_hash: files })
    }

    pub fn from_files(files: &Files) -> Result<Self> {
        Self::open(&files.root, |hash| files.by_hash.get(hash).cloned().context("a file of the setup is missing"))
    }

    pub fn open(hash: &str, fetch: impl Fn(&str) -> Result<Bytes>) -> Result<Self> {
        let mut by_hash = BTreeMap::new();
        let mut fetch = |hash: &str| fetch(hash).inspect(|bytes| _ = by_hash.insert(hash.to_owned(), bytes.clone()));
        let root: Root = serde_json::from_slice(&fetch(hash)?)?;
        ensure!(root.format == FORMAT, "the setup has format {}, and this build reads format {FORMAT}", root.format);
        let registry = Registry::parse(str::from_utf8(&fetch(&root.keys)?)?).map_err(|error| anyhow!(error))?;
        let (mut pipelines, mut topics) = (Vec::new(), Vec::new());
        for PipelineEntry { name, kind, topic, audience, settings, model: [manifest, codebook, onnx] } in root.pipelines
        {
            let domain =
                (driftline_pipelines::kind(&kind).with_context(|| format!("no kind is named {kind:?}"))?.domain)();
            let model = Model::from_files(&fetch(&manifest)?, &fetch(&codebook)?, fetch(&onnx)?.to_vec().into())?;
            pipelines.push(Arc::new(Pipeline { name, audience, kind, domain, model, settings }));
            topics.push(topic);
        }
        Ok(Self {
            setup: Arc::new(Setup { registry, pipelines, files: Files { root: hash.to_owned(), by_hash } }),
            topics,
        })
    }

    pub fn hash(&self) -> &str {
        &self.setup.files.root
    }

    pub fn position(&self, pipeline: &str) -> Option<usize> {
        self.setup.pipelines.iter().position(|known| known.name == pipeline)
    }

    /// Which pipeline takes over the state of an earlier one. A slip in the config must not lose what that has learnt.
    pub fn place_for(&self, name: &str, kind: &str, forget: &[String]) -> Result<Option<usize>> {
        let place = self.position(name).filter(|place| self.setup.pipelines[*place].kind == kind);
        if place.is_none() && !forget.iter().any(|forgotten| forgotten == name) {
            return Err(usage(
                format!("the engine has state for the {kind} pipeline {name:?}, which the config no longer has"),
                format!("put it back, or discard its state with forget_pipelines = [{name:?}]"),
            ));
        }
        Ok(place)
    }

    pub fn check_follows(&self, earlier: &Self, forget: &[String]) -> Result<()> {
        earlier.setup.pipelines.iter().try_for_each(|old| self.place_for(&old.name, &old.kind, forget).map(drop))
    }
}
