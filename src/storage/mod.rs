//! Where snapshots and setups are kept: a folder, or S3-compatible storage.
//!
//! ```text
//! files/SHA256                        keys, settings, models and imports
//! snapshots/EPOCH-WRITER/part-N
//! snapshots/EPOCH-WRITER/manifest     written last
//! ```

pub mod part;
pub mod sealed;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use driftline_operators::model::sha256_hex;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};

use self::sealed::Damaged;
use crate::bundle::Bundle;
use crate::config::Config;
use crate::failure::usage;

pub struct Store {
    objects: Box<dyn ObjectStore>,
    folder: Option<PathBuf>,
    runtime: tokio::runtime::Runtime,
    pub location: String,
}

impl Store {
    pub fn open(config: &Config) -> Result<Self> {
        let location =
            config.snapshots.location.clone().unwrap_or_else(|| config.state_dir.to_string_lossy().into_owned());
        let wrong = |problem: &dyn ToString| {
            usage(
                format!("`snapshots.location`: {location}: {}", problem.to_string()),
                "give a folder that driftline may write to, or s3://BUCKET/PREFIX",
            )
        };
        let (objects, folder): (Box<dyn ObjectStore>, _) = match location.strip_prefix("s3://") {
            None => {
                std::fs::create_dir_all(&location).map_err(|error| wrong(&error))?;
                (Box::new(LocalFileSystem::new_with_prefix(&location)?.with_fsync(true)), Some(location.clone().into()))
            }
            Some(rest) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                // The engine retries whole snapshots and recoveries itself.
                let retry = RetryConfig { max_retries: 3, ..RetryConfig::default() };
                let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build();
                (Box::new(PrefixStore::new(bucket.map_err(|error| wrong(&error))?, prefix)), None)
            }
        };
        Ok(Self {
            objects,
            folder,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            location,
        })
    }

    pub fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let put = self.runtime.block_on(self.objects.put(&name.into(), bytes.into()));
        put.map(drop).with_context(|| format!("cannot write {}/{name}", self.location))
    }

    /// Fails with [`Damaged`] if it is not there.
    pub fn get(&self, name: &str) -> Result<Bytes> {
        match self.runtime.block_on(async { self.objects.get(&name.into()).await?.bytes().await }) {
            Err(object_store::Error::NotFound { .. }) => {
                Err(Damaged(format!("{}/{name} is missing", self.location)).into())
            }
            other => other.with_context(|| format!("cannot read {}/{name}", self.location)),
        }
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        Ok(self.runtime.block_on(self.objects.delete(&name.into()))?)
    }

    /// Stores a file under its hash, unless it is there already: a full disk should not stop a plain restart.
    pub fn put_file(&self, bytes: &Bytes) -> Result<String> {
        let hash = sha256_hex(bytes);
        if self.get_file(&hash).is_err() {
            self.put(&format!("files/{hash}"), bytes.clone())?;
        }
        Ok(hash)
    }

    pub fn put_setup(&self, bundle: &Bundle) -> Result<()> {
        bundle.setup.files.by_hash.values().try_for_each(|file| self.put_file(file).map(drop))
    }

    pub fn get_file(&self, hash: &str) -> Result<Bytes> {
        let bytes = self.get(&format!("files/{hash}"))?;
        ensure!(sha256_hex(&bytes) == hash, Damaged(format!("{}/files/{hash} does not have that hash", self.location)));
        Ok(bytes)
    }

    /// Newest first, finished or not.
    pub fn snapshots(&self) -> Result<Vec<String>> {
        let listed = self.runtime.block_on(self.objects.list_with_delimiter(Some(&"snapshots".into())));
        let folders = listed.with_context(|| format!("cannot list {}/snapshots", self.location))?.common_prefixes;
        let is_ours = |folder: &&Path| {
            folder
                .filename()
                .and_then(|name| name.split_once('-'))
                .is_some_and(|(epoch, _)| epoch.len() == 20 && epoch.parse::<u64>().is_ok())
        };
        let mut names: Vec<_> = folders.iter().filter(is_ours).map(Path::to_string).collect();
        names.sort_unstable_by(|a, b| b.cmp(a));
        Ok(names)
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        match self.runtime.block_on(self.objects.head(&name.into())) {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            other => Ok(other.map(|_| true)?),
        }
    }

    pub fn delete_snapshot(&self, name: &str) -> Result<()> {
        // A listing hides the half-written files that a crash leaves in a folder.
        if let Some(folder) = &self.folder {
            return std::fs::remove_dir_all(folder.join(name)).or_else(|error| {
                if error.kind() == std::io::ErrorKind::NotFound { Ok(()) } else { Err(error.into()) }
            });
        }
        let objects = self.runtime.block_on(self.objects.list_with_delimiter(Some(&name.into())))?.objects;
        objects.iter().try_for_each(|object| self.delete(object.location.as_ref()))
    }
}
