//! A copy of an engine's topics in a folder, which is all that an audit reads.
//!
//! ```text
//! export.json                  its format, and the setup that the exporter's config gives
//! progress.jsonl, alerts.jsonl and so on     a message on each line, as it was published
//! input/TOPIC-PARTITION.jsonl  its first offset, then a line for each message; see `Line`
//! files/SHA256                 keys, settings, models and imports
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::line::Line;
use crate::bundle::Bundle;
use crate::config::Config;
use crate::engine::command::Command;
use crate::engine::progress::{Body, Entry, Fingerprint};
use crate::failure::usage;
use crate::kafka::{Catalogue, Extent, Rereader, Topic, is_topic_name};
use crate::signed::Opened;
use crate::storage::Store;

/// An export without a mapped topic is still written as format 1.
const FORMAT: u32 = 2;
const INDEX: &str = "export.json";
/// A transaction ends in each of its partitions at a slightly different moment.
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    setup: String,
}

pub struct Export {
    folder: PathBuf,
    pub files: Store,
    /// The exporter's own, whose key registry the engine's is held against.
    pub setup: String,
}

pub fn outputs() -> impl Iterator<Item = Topic> {
    Topic::ALL.into_iter().filter(|topic| ![Topic::Progress, Topic::Results].contains(topic))
}

fn files_in(folder: &Path) -> Result<Store> {
    Store::open(&Config { state_dir: folder.into(), ..Config::default() })
}

impl Export {
    pub fn open(folder: &Path) -> Result<Self> {
        let unreadable = |error: &dyn ToString| {
            let problem = format!("{}: {}", folder.join(INDEX).display(), error.to_string());
            usage(problem, "give --from a folder that `driftline audit --export` wrote")
        };
        let index = std::fs::read(folder.join(INDEX)).map_err(|error| unreadable(&error))?;
        let Index { format, setup } = serde_json::from_slice(&index).map_err(|error| unreadable(&error))?;
        ensure!(format <= FORMAT, "the export has format {format}, and this build reads up to {FORMAT}");
        Ok(Self { folder: folder.into(), files: files_in(folder)?, setup })
    }

    /// The engine may be running meanwhile.
    pub fn make(config: &Config, folder: &Path) -> Result<Self> {
        let is_free = folder.read_dir().map_or(true, |mut entries| entries.next().is_none());
        ensure!(is_free, usage(format!("{} is not empty", folder.display()), "give --export a new folder"));
        let (kafka, bundle) = (&config.kafka, Bundle::from_config(config)?);
        let export = Self { folder: folder.into(), files: files_in(folder)?, setup: bundle.hash().into() };
        export.files.put_setup(&bundle)?;
        for [.., encoder] in driftline_pipelines::KINDS.iter().map(|kind| kind.model) {
            export.files.put_file(&Bytes::from_static(encoder))?;
        }

        let (catalogue, topics) = (Catalogue::new(kafka)?, Vec::from_iter(outputs().map(|topic| kafka.topic(topic))));
        let (mut reader, before) = (Rereader::new(kafka)?, catalogue.extents(&topics)?);
        std::thread::sleep(SETTLING);
        let (mut listed, mut setups, mut imports) = (HashSet::default(), BTreeSet::new(), BTreeSet::new());
        let (progress, mut inputs) = (kafka.topic(Topic::Progress), BTreeSet::new());
        let (mut pieces, mut files) = (BTreeMap::<_, String>::new(), BTreeMap::new());
        export.copy(&mut reader, Topic::Progress, &progress, &catalogue.extent(&progress)?, |_, _, bytes| {
            match Entry::parse(bytes).ok().flatten().map(|entry| entry.body) {
                Some(Body::Published { records }) => listed.extend(records.into_iter().map(|listing| listing.1)),
                Some(Body::File { sha256, text }) => pieces.entry(sha256).or_default().push_str(&text),
                Some(Body::Epoch(entry)) => {
                    files.append(&mut pieces);
                    setups.insert(entry.setup);
                    inputs.extend(entry.spans.into_keys().filter(|topic| is_topic_name(topic)));
                    if let Some(Command::Import { sha256 }) = entry.command {
                        imports.insert(sha256);
                    }
                }
                _ => {}
            }
            true
        })?;
        std::thread::sleep(SETTLING);
        // What came while the log was being read belongs here only if that much of the log lists it.
        for (((topic, name), before), after) in outputs().zip(&topics).zip(before).zip(catalogue.extents(&topics)?) {
            export.copy(&mut reader, topic, name, &after, |partition, offset, bytes| {
                before.partitions.get(partition).is_some_and(|held| offset < held.end)
                    || listed.contains(&Fingerprint::of(&Opened::new(bytes).content))
            })?;
        }

        for text in files.into_values() {
            export.files.put_file(&text.into())?;
        }
        // Imports and other encoders are only in the storage, to which an outsider has no access.
        if config.snapshots.location.is_some() || config.state_dir.is_dir() {
            let store = Store::open(config)?;
            for bundle in setups.iter().filter_map(|hash| Bundle::open(hash, |hash| store.get_file(hash)).ok()) {
                export.files.put_setup(&bundle)?;
            }
            for file in imports.iter().filter_map(|hash| store.get_file(hash).ok()) {
                export.files.put_file(&file)?;
            }
        }

        let roots = setups.iter().filter_map(|hash| export.files.get_file(hash).ok());
        let mapped = BTreeSet::from_iter(roots.flat_map(|root| Bundle::mapped_topics(&root)));
        inputs.remove(&kafka.topic(Topic::Results));
        for topic in &inputs {
            export.copy_input(&mut reader, topic, &catalogue.extent(topic)?, mapped.contains(topic))?;
        }
        let format = if mapped.is_empty() { 1 } else { FORMAT };
        std::fs::write(folder.join(INDEX), serde_json::to_vec(&Index { format, setup: export.setup.clone() })?)?;
        Ok(export)
    }

    fn path(&self, topic: Topic) -> PathBuf {
        self.folder.join(format!("{}.jsonl", topic.name()))
    }

    fn input_path(&self, topic: &str, partition: i32) -> PathBuf {
        self.folder.join(format!("input/{topic}-{partition}.jsonl"))
    }

    fn copy(
        &self,
        reader: &mut Rereader,
        topic: Topic,
        name: &str,
        extent: &Extent,
        mut belongs: impl FnMut(usize, i64, &[u8]) -> bool,
    ) -> Result<()> {
        let mut file = BufWriter::new(File::create(self.path(topic))?);
        for (partition, held) in extent.partitions.iter().enumerate() {
            reader.read(name, partition as i32, held.clone(), |offset, bytes| {
                if belongs(partition, offset, bytes) {
                    file.write_all(&[bytes, b"\n"].concat())?;
                }
                Ok(())
            })?;
        }
        Ok(file.flush()?)
    }

    fn copy_input(&self, reader: &mut Rereader, topic: &str, extent: &Extent, is_mapped: bool) -> Result<()> {
        std::fs::create_dir_all(self.folder.join("input"))?;
        for (partition, held) in (0..).zip(&extent.partitions) {
            let mut file = BufWriter::new(File::create(self.input_path(topic, partition))?);
            // The first line says where the partition began, which retention moves.
            writeln!(file, "{}", held.start)?;
            reader.read_parcels(topic, partition, held.clone(), |offset, parcel| {
                Line::write(&mut file, offset, parcel, is_mapped)
            })?;
            file.flush()?;
        }
        Ok(())
    }

    pub fn lines(&self, topic: Topic) -> Result<impl Iterator<Item = std::io::Result<Vec<u8>>> + use<>> {
        let lines = read(&self.path(topic))?.split(b'\n');
        Ok(lines.filter(|line| !line.as_ref().is_ok_and(Vec::is_empty)))
    }

    /// The first offset that Kafka still had, and the messages from there on.
    pub fn input(&self, topic: &str, partition: i32) -> Result<(i64, Messages)> {
        ensure!(is_topic_name(topic), "{topic:?} is not a topic's name");
        let mut file = serde_json::Deserializer::from_reader(read(&self.input_path(topic, partition))?);
        Ok((i64::deserialize(&mut file)?, file.into_iter().peekable()))
    }
}

pub type Messages =
    std::iter::Peekable<serde_json::StreamDeserializer<'static, serde_json::de::IoRead<BufReader<File>>, Line>>;

fn read(path: &Path) -> Result<BufReader<File>> {
    Ok(BufReader::new(File::open(path).with_context(|| path.display().to_string())?))
}
