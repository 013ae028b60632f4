//! The keys, settings and models in force, as files named by their hashes. An epoch records the hash of the root file.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use driftline_operators::governance::Governance;

use driftline_operators::mining::proposal::account;
use driftline_operators::model::{self, Encoder, Manifest, Model, sha256_hex};
use driftline_operators::neighbours::Neighbours;
use driftline_operators::pipeline::{Files, Pipeline, Settings, Setup};
use driftline_operators::registry::Registry;
use driftline_operators::time;
use driftline_operators::wire::Schema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Attestation, Config, read_text};
use crate::failure::usage;
use crate::lineage::{Lineage, ModelFiles};
use crate::wire::Recorded;

/// A setup without a mapping is still written as format 1, which keeps its hash.
const FORMAT: u32 = 2;

#[derive(Clone, Serialize, Deserialize)]
struct Root {
    format: u32,
    keys: String,
    pipelines: Vec<PipelineEntry>,
}

#[derive(Clone, Serialize, Deserialize)]
struct PipelineEntry {
    name: String,
    kind: String,
    topic: String,
    audience: Option<String>,
    settings: Settings,
    #[serde(default, skip_serializing_if = "Neighbours::is_empty")]
    neighbours: Neighbours,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    governance: Option<Governance>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    value: Option<Recorded>,
    #[serde(flatten)]
    lineage: Lineage,
}

#[derive(Clone)]
pub struct Bundle {
    pub setup: Arc<Setup>,
    /// Each pipeline's input.
    pub topics: Vec<String>,
    root: Arc<Root>,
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
        let format = if config.pipelines.values().any(|pipeline| pipeline.value.is_some()) { FORMAT } else { 1 };
        let mut root = Root { format, keys: add(keys.into()), pipelines: Vec::new() };
        for (name, pipeline) in &config.pipelines {
            let kind = driftline_pipelines::kind(config.kind_of(name)).context("no such kind")?;
            let (declared_kind, domain) = config.domain_of(name)?;
            let model = match &pipeline.model {
                None => kind.model.map(Bytes::from_static),
                Some(folder) => {
                    let tried = Model::read_files(folder).and_then(|[manifest, codebook, onnx]| {
                        let model = Model::from_files(&manifest, &codebook, onnx.clone().into())?;
                        model.check_fits(&domain.profile())?;
                        Encoder::new(&model.onnx, &model.manifest).map(|_| [manifest, codebook, onnx].map(Bytes::from))
                    });
                    let remedy =
                        format!("or remove `pipelines.{name}.model`, to use the one that comes with driftline");
                    tried.map_err(|error| usage(format!("the model in {}: {error}", folder.display()), remedy))?
                }
            };
            let value = pipeline.value.as_ref().map(|value| value.record(name, domain.profile().channels, &mut add));
            root.pipelines.push(PipelineEntry {
                name: name.clone(),
                kind: declared_kind,
                topic: config.input_topic(name),
                audience: (pipeline.attestation == Attestation::Signed).then(|| config.audience(name)),
                settings: pipeline.settings(domain.settings()),
                neighbours: pipeline.neighbours.clone(),
                governance: Some(pipeline.governance()),
                value: value.transpose()?,
                lineage: Lineage::new(model.map(&mut add)),
            });
        }
        let bundle = Self::assemble(&root, files)?;
        bundle.setup.pipelines.iter().try_for_each(|pipeline| check_cross_references(pipeline))?;
        Ok(bundle)
    }

    /// Of `files`, it keeps those that `root` names.
    fn assemble(root: &Root, mut files: BTreeMap<String, Bytes>) -> Result<Self> {
        let bytes = serde_json::to_vec(root)?;
        let root = sha256_hex(&bytes);
        files.insert(root.clone(), bytes.into());
        Self::from_files(&Files { root, by_hash: files })
    }

    pub fn from_files(files: &Files) -> Result<Self> {
        Self::open(&files.root, |hash| files.by_hash.get(hash).cloned().context("a file of the setup is missing"))
    }

    pub fn open(hash: &str, fetch: impl Fn(&str) -> Result<Bytes>) -> Result<Self> {
        let mut by_hash = BTreeMap::new();
        let mut fetch = |hash: &str| fetch(hash).inspect(|bytes| _ = by_hash.insert(hash.to_owned(), bytes.clone()));
        let root: Root = serde_json::from_slice(&fetch(hash)?)?;
        ensure!(root.format <= FORMAT, "the setup has format {}, and this build reads up to {FORMAT}", root.format);
        let registry = Registry::parse(str::from_utf8(&fetch(&root.keys)?)?).map_err(|error| anyhow!(error))?;
        let (mut pipelines, mut topics) = (Vec::new(), Vec::new());
        for PipelineEntry { name, kind, topic, audience, settings, neighbours, governance, value, lineage } in
            root.pipelines.clone()
        {
            let files: BTreeSet<_> = lineage.hashes().collect();
            let files = files.into_iter().map(|hash| Ok((hash, fetch(hash)?))).collect::<Result<BTreeMap<_, _>>>()?;
            let [manifest, codebook, onnx] = lineage.model.each_ref().map(|hash| &files[hash]);
            let domain = driftline_pipelines::domain(&kind).map_err(anyhow::Error::msg)?;
            let model = Model::from_files(manifest, codebook, onnx.to_vec().into())?;
            model.check_fits(&domain.profile()).with_context(|| format!("the model of pipeline {name:?}"))?;
            let wire = value.map(|value| value.open(domain.profile().channels, &mut fetch)).transpose()?;
            pipelines.push(Arc::new(Pipeline {
                name,
                audience,
                kind,
                domain,
                model,
                settings,
                neighbours,
                governance,
                wire,
            }));
            topics.push(topic);
        }
        Ok(Self {
            setup: Arc::new(Setup { registry, pipelines, files: Files { root: hash.to_owned(), by_hash } }),
            topics,
            root: root.into(),
        })
    }

    /// The topics whose keys, headers and exact bytes matter, from the root file alone.
    pub fn mapped_topics(root: &[u8]) -> Vec<String> {
        let pipelines = serde_json::from_slice::<Root>(root).into_iter().flat_map(|root| root.pipelines);
        pipelines.filter(|pipeline| pipeline.value.is_some()).map(|pipeline| pipeline.topic).collect()
    }

    pub fn hash(&self) -> &str {
        &self.setup.files.root
    }

    pub fn position(&self, pipeline: &str) -> Option<usize> {
        self.setup.pipelines.iter().position(|known| known.name == pipeline)
    }

    pub fn find(&self, pipeline: &str) -> Result<usize> {
        self.position(pipeline).with_context(|| {
            let known: Vec<_> = self.root.pipelines.iter().map(|known| known.name.as_str()).collect();
            format!("no pipeline is named {pipeline:?}\n  help: give --pipeline one of: {}", known.join(", "))
        })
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

    pub fn lineage(&self, pipeline: &str) -> Result<&Lineage> {
        Ok(&self.root.pipelines[self.find(pipeline)?].lineage)
    }

    /// These keys, settings and configured models, with the promotions, proposals and fetched schemas of `earlier`.
    pub fn following(&self, earlier: Option<&Self>) -> Result<Self> {
        let (mut root, mut files) = (Root::clone(&self.root), self.setup.files.by_hash.clone());
        files.extend(earlier.iter().flat_map(|earlier| earlier.setup.files.by_hash.clone()));
        for PipelineEntry { name, kind, value, lineage, .. } in &mut root.pipelines {
            let mut entries = earlier.iter().flat_map(|earlier| &earlier.root.pipelines);
            let old = entries.find(|old| old.name == *name && old.kind == *kind);
            lineage.follow(old.map(|old| &old.lineage));
            if let Some((value, old)) = value.as_mut().zip(old.and_then(|old| old.value.as_ref())) {
                value.follow(old);
            }
        }
        Self::assemble(&root, files)
    }

    /// With schemas from a pipeline's registry, by id.
    pub fn learning(&self, pipeline: &str, schemas: &BTreeMap<u32, Schema>) -> Result<Self> {
        let (mut root, mut files) = (Root::clone(&self.root), self.setup.files.by_hash.clone());
        let value = root.pipelines[self.find(pipeline)?].value.as_mut().context("the pipeline has no mapping")?;
        for (id, schema) in schemas {
            let file = serde_json::to_vec(schema)?;
            value.fetched.insert(*id, sha256_hex(&file));
            files.insert(sha256_hex(&file), file.into());
        }
        Self::assemble(&root, files)
    }

    /// With one pipeline's models changed. Those may come to name the `added` files.
    pub fn changing(
        &self,
        pipeline: &str,
        added: &[Bytes],
        change: impl FnOnce(&mut Lineage) -> Result<()>,
    ) -> Result<Self> {
        let (mut root, mut files) = (Root::clone(&self.root), self.setup.files.by_hash.clone());
        files.extend(added.iter().map(|file| (sha256_hex(file), file.clone())));
        change(&mut root.pipelines[self.find(pipeline)?].lineage)?;
        Self::assemble(&root, files)
    }

    /// With a manifest and a codebook, for the same encoder, as the standing proposal.
    pub fn proposing(&self, pipeline: &str, files: [Bytes; 2], mined_under: &str) -> Result<Self> {
        let [manifest, codebook] = files.each_ref().map(|file| sha256_hex(file));
        self.changing(pipeline, &files, |lineage| {
            lineage.propose([manifest, codebook, lineage.model[2].clone()], mined_under, time::now())
        })
    }

    /// A pipeline's models, for an operator to read.
    pub fn describe_models(&self, pipeline: &str) -> Result<Value> {
        let lineage = self.lineage(pipeline)?;
        let describe = |files: &ModelFiles| {
            let manifest = Manifest::parse(&self.setup.files.by_hash[&files[0]])?;
            let mut description = account(&manifest).as_object().cloned().unwrap_or_default();
            description.insert("model".into(), files[0].as_str().into());
            anyhow::Ok(description)
        };
        Ok(json!({
            "pipeline": pipeline,
            "configured": lineage.configured()[0],
            "in_force": lineage.model[0],
            "demotes_to": lineage.replaced.last().map(|files| &files[0]),
            "proposal": lineage.proposal.as_ref().map(describe).transpose()?,
        }))
    }
}

/// One that could never compare anything would look as if all were well.
fn check_cross_references(pipeline: &Pipeline) -> Result<()> {
    let channels = pipeline.channel_names();
    for (name, reference) in pipeline.governance.iter().flat_map(|rules| &rules.cross_references) {
        let is_read = !reference.reads_readings() || reference.numbers().iter().all(|field| channels.contains(field));
        let problem = format!("`pipelines.{}.cross_references.{name}.field`: readings do not have it", pipeline.name);
        ensure!(is_read, usage(problem, format!("set it to one of: {}", channels.join(", "))));
    }
    Ok(())
}
