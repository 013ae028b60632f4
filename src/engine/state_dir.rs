//! The folder that makes an engine the same one after a restart.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Result;
use driftline_client::SecretKey;
use driftline_operators::record::derive_id;

use super::progress::Writer;
use crate::config::Config;
use crate::failure::usage;

pub struct StateDir {
    path: PathBuf,
    _lock: File,
}

impl StateDir {
    pub fn lock(config: &Config) -> Result<Self> {
        let path = &config.state_dir;
        let unusable = |error| {
            usage(format!("`state_dir`: {}: {error}", path.display()), "give a folder that driftline may write to")
        };
        let lock = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .and_then(|()| File::create(path.join("lock")))
            .map_err(unusable)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => unusable(error),
            TryLockError::WouldBlock => usage(
                format!("another engine is running with the `state_dir` {path:?}"),
                "stop it first, or give a standby its own `state_dir`",
            ),
        })?;
        Ok(Self { path: path.canonicalize()?, _lock: lock })
    }

    /// Unless the config names one, the first start makes it.
    pub fn engine_key(&self, config: &Config) -> Result<SecretKey> {
        let path = config.engine_key_path();
        if config.engine_key.is_none() && !path.exists() {
            // A crash must not leave half a key under the real name.
            let draft = tempfile::tempdir_in(&self.path)?;
            SecretKey::generate()?.save(&draft.path().join("key"))?;
            std::fs::rename(draft.path().join("key"), &path)?;
        }
        config.load_engine_key()
    }

    pub fn writer(&self, key: &SecretKey) -> Result<Writer> {
        let (key, host) = (key.public_key().to_string(), gethostname::gethostname());
        let instance = derive_id(&[key.as_bytes(), host.as_encoded_bytes(), self.path.as_os_str().as_encoded_bytes()]);
        Ok(Writer { instance: instance[..16].into(), process: format!("{:016x}", getrandom::u64()?), key })
    }
}
