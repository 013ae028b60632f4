//! The config file. `config.toml` in the repository explains each key.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use driftline_client::{PublicKey, SecretKey, check_name};
use driftline_operators::domain::Domain;
use driftline_operators::governance::Governance;
use driftline_operators::governance::reference::CrossReference;
use driftline_operators::mining::schedule::Policy;
use driftline_operators::neighbours::Neighbours;
use driftline_operators::pipeline::Settings;
use driftline_operators::registry::parse_toml;
use driftline_operators::time::{DAY, MINUTE, Time};
use driftline_pipelines::generic::{self, Declared, Generic};
use serde::Deserialize;

use crate::failure::usage;
use crate::kafka::{GUARANTEES, Topic, is_topic_name};
use crate::secret::Secret;
use crate::wire::ValueConfig;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub deployment: String,
    pub keys: PathBuf,
    pub state_dir: PathBuf,
    pub engine_key: Option<PathBuf>,
    pub operator_keys: Vec<PublicKey>,
    pub onnx_runtime: Option<PathBuf>,
    pub forget_pipelines: Vec<String>,
    pub kafka: Kafka,
    pub snapshots: Snapshots,
    pub cluster: Cluster,
    pub forward: crate::forward::Settings,
    pub pipelines: BTreeMap<String, PipelineConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            deployment: "default".into(),
            keys: "keys.toml".into(),
            state_dir: "state".into(),
            engine_key: None,
            operator_keys: Vec::new(),
            onnx_runtime: None,
            forget_pipelines: Vec::new(),
            kafka: Kafka::default(),
            snapshots: Snapshots::default(),
            cluster: Cluster::default(),
            forward: Default::default(),
            pipelines: BTreeMap::new(),
        }
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    pub brokers: String,
    pub topic_prefix: String,
    pub partitions: u16,
    pub properties: BTreeMap<String, Secret>,
    /// The config file's, to which the paths in `properties` are relative.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The demo's broker, which has no controller to describe topics.
    #[serde(skip)]
    pub embedded: bool,
}

impl Default for Kafka {
    fn default() -> Self {
        Self {
            brokers: "127.0.0.1:9092".into(),
            topic_prefix: "driftline".into(),
            partitions: 4,
            properties: BTreeMap::new(),
            folder: PathBuf::new(),
            embedded: false,
        }
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Snapshots {
    pub location: Option<String>,
    pub interval_seconds: u32,
    pub keep: usize,
}

impl Default for Snapshots {
    fn default() -> Self {
        Self { location: None, interval_seconds: 300, keep: 3 }
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub peers: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Attestation {
    #[default]
    Signed,
    None,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PipelineConfig {
    pub kind: Option<String>,
    pub channels: Vec<Declared>,
    pub topic: Option<String>,
    pub attestation: Attestation,
    pub model: Option<PathBuf>,
    pub novelty_alerts_per_year: Option<f64>,
    pub regime_alerts_per_year: Option<f64>,
    pub novelty_alerts_per_10k: Option<f64>,
    pub regime_alerts_per_10k: Option<f64>,
    pub reorder_minutes: Option<f64>,
    pub silence_minutes: Option<f64>,
    pub retire_after_days: Option<f64>,
    pub max_streams: Option<u64>,
    pub scores: Option<bool>,
    pub neighbours: Neighbours,
    pub probation: Option<u32>,
    pub cross_references: BTreeMap<String, CrossReference>,
    pub mining: Policy,
    pub value: Option<ValueConfig>,
}

impl PipelineConfig {
    pub fn governance(&self) -> Governance {
        let probation = self.probation.unwrap_or(Governance::default().probation);
        Governance { probation, unstable_psi: self.mining.psi, cross_references: self.cross_references.clone() }
    }

    pub fn settings(&self, usual: Settings) -> Settings {
        let span = |count: Option<f64>, unit: Time| count.map(|count| (count * unit as f64) as Time);
        let novelty = self.novelty_alerts_per_year.or(self.novelty_alerts_per_10k);
        let regime = self.regime_alerts_per_year.or(self.regime_alerts_per_10k);
        Settings {
            novelty_alerts_per_year: novelty.unwrap_or(usual.novelty_alerts_per_year),
            regime_alerts_per_year: regime.unwrap_or(usual.regime_alerts_per_year),
            reorder_allowance: span(self.reorder_minutes, MINUTE).unwrap_or(usual.reorder_allowance),
            least_silence: span(self.silence_minutes, MINUTE).unwrap_or(usual.least_silence),
            retire_after: span(self.retire_after_days, DAY).or(usual.retire_after),
            scores: self.scores.unwrap_or(usual.scores),
        }
    }
}

/// Reads a file that people edit, in whichever Unicode encoding their editor saved it.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(std::fs::File::open(path)?))
}

pub fn load_key(path: &Path, remedy: &str) -> Result<SecretKey> {
    SecretKey::load(path).map_err(|error| usage(error, remedy))
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let file = path.display();
        let text =
            read_text(path).map_err(|error| usage(format!("{file}: {error}"), "name the config file with --config"))?;
        let mut config: Self = parse_toml(&text).map_err(|problem| {
            usage(format!("{file}, {problem}"), "the config.toml that comes with driftline explains every key")
        })?;
        config.check().map_err(|(key, problem, remedy)| usage(format!("{file}: `{key}`: {problem}"), remedy))?;
        config.resolve_paths(path.parent().unwrap_or(Path::new("")));
        Ok(config)
    }

    /// The file's, or the defaults with one pipeline of that kind.
    pub fn for_pipeline(path: Option<&Path>, name: &str) -> Result<Self> {
        let mut config = match path {
            Some(path) => Self::load(path)?,
            None => Self {
                pipelines: driftline_pipelines::KINDS
                    .iter()
                    .map(|kind| (kind.name.into(), Default::default()))
                    .collect(),
                ..Self::default()
            },
        };
        let known = config.pipelines.keys().cloned().collect::<Vec<_>>().join(", ");
        config.pipelines.retain(|other, _| other == name);
        if config.pipelines.is_empty() {
            return Err(usage(format!("no pipeline is named {name:?}"), format!("give --pipeline one of: {known}")));
        }
        Ok(config)
    }

    pub fn input_topic(&self, pipeline: &str) -> String {
        let configured = self.pipelines.get(pipeline).and_then(|pipeline| pipeline.topic.clone());
        configured.unwrap_or_else(|| format!("{}.readings.{pipeline}", self.kafka.topic_prefix))
    }

    pub fn kind_of<'a>(&'a self, pipeline: &'a str) -> &'a str {
        self.pipelines.get(pipeline).and_then(|pipeline| pipeline.kind.as_deref()).unwrap_or(pipeline)
    }

    /// A pipeline's kind as its stored state names it, which includes any declared channels, and its domain.
    pub fn domain_of(&self, pipeline: &str) -> Result<(String, Arc<dyn Domain>)> {
        let mut kind = self.kind_of(pipeline).to_owned();
        if kind == generic::NAME {
            let remedy = r#"list them, as in channels = ["flow", { name = "pressure", unit = "bar" }]"#;
            let declared = Generic::new(&self.pipelines[pipeline].channels);
            kind = declared
                .map_err(|problem| usage(format!("`pipelines.{pipeline}.channels`: {problem}"), remedy))?
                .kind();
        }
        let domain = driftline_pipelines::domain(&kind).map_err(anyhow::Error::msg)?;
        Ok((kind, domain))
    }

    pub fn audience(&self, pipeline: &str) -> String {
        format!("{}/{pipeline}", self.deployment)
    }

    pub fn engine_key_path(&self) -> PathBuf {
        self.engine_key.clone().unwrap_or_else(|| self.state_dir.join("engine.key"))
    }

    pub fn load_engine_key(&self) -> Result<SecretKey> {
        load_key(
            &self.engine_key_path(),
            "this is `engine_key`; unless the config names one, the engine's first start makes it",
        )
    }

    /// The first key that differs in `other` and that only a restart can change.
    pub fn needs_restart_for(&self, other: &Self) -> Option<&'static str> {
        let same = [
            ("state_dir", self.state_dir == other.state_dir),
            ("engine_key", self.engine_key == other.engine_key),
            ("onnx_runtime", self.onnx_runtime == other.onnx_runtime),
            ("kafka", self.kafka == other.kafka),
            ("snapshots", self.snapshots == other.snapshots),
            ("cluster", self.cluster == other.cluster),
        ];
        same.into_iter().find(|(_, same)| !same).map(|(key, _)| key)
    }

    fn resolve_paths(&mut self, folder: &Path) {
        self.forward.resolve_paths(folder);
        self.kafka.folder = folder.into();
        self.kafka.properties.values_mut().for_each(|secret| secret.resolve_path(folder));
        self.pipelines.values_mut().flat_map(|it| &mut it.value).for_each(|value| value.resolve_paths(folder));
        let models = self.pipelines.values_mut().flat_map(|pipeline| &mut pipeline.model);
        let optional = self.engine_key.iter_mut().chain(&mut self.onnx_runtime).chain(models);
        optional.chain([&mut self.keys, &mut self.state_dir]).for_each(|path| *path = folder.join(&path));
        if let Some(location) = self.snapshots.location.as_mut().filter(|location| !location.contains("://")) {
            *location = folder.join(&location).to_string_lossy().into_owned();
        }
    }

    /// Fails with a key, its problem and the remedy.
    fn check(&self) -> Result<(), (String, String, String)> {
        let require = |holds: bool, key: &str, problem: &str, remedy: &str| {
            if holds { Ok(()) } else { Err((key.into(), problem.into(), remedy.into())) }
        };
        let spelling = "use up to 200 letters, digits, dots, dashes and underscores";
        require(is_topic_name(&self.kafka.topic_prefix), "kafka.topic_prefix", "not part of a topic's name", spelling)?;
        require(self.kafka.partitions > 0, "kafka.partitions", "it is zero", "set it to 1 or more")?;
        require(
            self.snapshots.keep >= 2,
            "snapshots.keep",
            "one snapshot leaves none to fall back on",
            "set it to 2 or more",
        )?;
        require(
            self.snapshots.interval_seconds > 0,
            "snapshots.interval_seconds",
            "it is zero",
            "set it to 1 or more",
        )?;
        require(!self.pipelines.is_empty(), "pipelines", "there are none", "add a table such as [pipelines.tide]")?;
        require(
            !self.kafka.forgets_its_protocol(),
            "kafka.properties",
            "TLS and SASL settings do nothing without a protocol",
            r#"add "security.protocol" = "ssl", or "sasl_ssl""#,
        )?;
        for (property, value) in GUARANTEES {
            let agrees = self.kafka.properties.get(property).is_none_or(|given| *given == Secret::from(value));
            require(agrees, "kafka.properties", &format!("results depend on {property} being {value}"), "remove it")?;
        }
        let location = self.snapshots.location.as_deref().unwrap_or_default();
        require(
            !location.contains(":/") || location.starts_with("s3://"),
            "snapshots.location",
            "not a kind of storage that driftline knows",
            "give a folder, or s3://BUCKET/PREFIX",
        )?;
        let mut peers = BTreeSet::new();
        for peer in &self.cluster.peers {
            let has_port = peer.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            require(
                has_port && peers.insert(peer),
                "cluster.peers",
                &format!("{peer:?} is repeated or has no port"),
                "list each as HOST:PORT",
            )?;
        }

        let kinds = driftline_pipelines::KINDS.iter().map(|kind| kind.name).collect::<Vec<_>>().join(", ");
        let mut topics = BTreeSet::from(Topic::ALL.map(|topic| self.kafka.topic(topic)));
        for (name, pipeline) in &self.pipelines {
            let (key, kind, topic) =
                (|key| format!("pipelines.{name}.{key}"), self.kind_of(name), self.input_topic(name));
            let fits = is_topic_name(name) && check_name("audience", &self.audience(name)).is_ok();
            require(fits, &format!("pipelines.{name}"), "its name, or `deployment`, cannot be used", spelling)?;
            let known = driftline_pipelines::KINDS.iter().find(|known| known.name == kind);
            require(
                known.is_some(),
                &key("kind"),
                &format!("no kind is named {kind:?}"),
                &format!("set it to one of: {kinds}"),
            )?;
            let may_declare = pipeline.channels.is_empty() || kind == generic::NAME;
            require(may_declare, &key("channels"), "this kind has its own", r#"remove it, or set kind = "generic""#)?;
            let (other_budgets, remedy) = if known.is_some_and(|known| (known.domain)().steps_by_reading()) {
                (pipeline.novelty_alerts_per_year.or(pipeline.regime_alerts_per_year), "10k, for 10,000 readings")
            } else {
                (pipeline.novelty_alerts_per_10k.or(pipeline.regime_alerts_per_10k), "year")
            };
            let (problem, remedy) =
                ("this kind counts its alerts another way", format!("end the key with _per_{remedy}"));
            require(other_budgets.is_none(), &key("*_alerts_per_*"), problem, &remedy)?;
            require(is_topic_name(&topic), &key("topic"), "not a topic's name", spelling)?;
            require(
                topics.insert(topic),
                &key("topic"),
                "driftline already uses it",
                "give each pipeline a topic of its own",
            )?;
            require(pipeline.probation <= Some(100), &key("probation"), "more than are kept", "set it from 0 to 100")?;
            for (title, CrossReference { events, tolerance, within_minutes, .. }) in &pipeline.cross_references {
                let key = |key| format!("pipelines.{name}.cross_references.{title}.{key}");
                require(!events.is_empty(), &key("events"), "it is empty", "list types of event, or \"reading\"")?;
                require(*tolerance >= 0.0, &key("tolerance"), "out of range", "set it to 0 or more")?;
                let in_range = (0.0..=1e6).contains(within_minutes);
                require(in_range, &key("within_minutes"), "out of range", "set it from 0 to 1000000")?;
            }
            let numbers = [
                ("novelty_alerts_per_year", pipeline.novelty_alerts_per_year, 0.001),
                ("regime_alerts_per_year", pipeline.regime_alerts_per_year, 0.001),
                ("novelty_alerts_per_10k", pipeline.novelty_alerts_per_10k, 0.001),
                ("regime_alerts_per_10k", pipeline.regime_alerts_per_10k, 0.001),
                ("reorder_minutes", pipeline.reorder_minutes, 0.0),
                ("silence_minutes", pipeline.silence_minutes, 0.0),
                ("retire_after_days", pipeline.retire_after_days, 0.00001),
                ("max_streams", pipeline.max_streams.map(|count| count as f64), 1.0),
                ("mining.every_days", Some(pipeline.mining.every_days), 0.0),
                ("mining.psi", Some(pipeline.mining.psi), 0.0),
                ("mining.rest_days", Some(pipeline.mining.rest_days), 0.00001),
            ];
            for (name, value, least) in numbers {
                let in_range = value.is_none_or(|value| (least..=1e6).contains(&value));
                require(in_range, &key(name), "out of range", &format!("set it from {least} to 1000000"))?;
            }
        }
        Ok(())
    }
}
