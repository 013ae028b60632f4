//! Models: a folder with an ONNX encoder, a frozen codebook and a manifest. `docs/models.md` gives the format.

mod codebook;
mod encoder;
mod manifest;
pub mod runtime;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

pub use codebook::{Codebook, nearest};
pub use encoder::{BATCH, Encoder, LayerState};
pub use manifest::{Baseline, FORMAT, Hashes, Input, Manifest, StateTensor};
use sha2::{Digest, Sha256};

use crate::domain::Profile;
use crate::time::SECOND;

pub const MANIFEST_FILE: &str = "manifest.json";
pub const CODEBOOK_FILE: &str = "codebook.json";
pub const ENCODER_FILE: &str = "encoder.onnx";
/// As the name of an input in a manifest, it fits any feature.
pub const ANY_INPUT: &str = "*";

#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    #[error("{}: {cause}\n  help: a model folder holds {MANIFEST_FILE}, {CODEBOOK_FILE} and {ENCODER_FILE}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{file}: {problem}\n  help: export the model again with driftline-train, or correct its manifest")]
    Invalid { file: &'static str, problem: String },
    #[error("ONNX Runtime: {0}")]
    Runtime(String),
}

impl<Recovered> From<ort::Error<Recovered>> for ModelError {
    fn from(error: ort::Error<Recovered>) -> Self {
        Self::Runtime(error.to_string())
    }
}

fn invalid(file: &'static str, problem: impl ToString) -> ModelError {
    ModelError::Invalid { file, problem: problem.to_string() }
}

fn require(holds: bool, file: &'static str, problem: &str) -> Result<(), ModelError> {
    if holds { Ok(()) } else { Err(invalid(file, problem)) }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    const_hex::encode(Sha256::digest(bytes))
}

#[derive(Clone, Debug)]
pub struct Model {
    pub manifest: Manifest,
    pub codebook: Codebook,
    pub onnx: Cow<'static, [u8]>,
    /// SHA-256 of the manifest, which in turn holds the hashes of the other two files.
    pub hash: String,
}

impl Model {
    pub fn load(folder: &Path) -> Result<Self, ModelError> {
        let [manifest, codebook, onnx] = Self::read_files(folder)?;
        Self::from_files(&manifest, &codebook, onnx.into())
    }

    /// The manifest, the codebook and the ONNX file.
    pub fn read_files(folder: &Path) -> Result<[Vec<u8>; 3], ModelError> {
        let read = |name| {
            let path = folder.join(name);
            std::fs::read(&path).map_err(|cause| ModelError::Unreadable { path, cause })
        };
        Ok([read(MANIFEST_FILE)?, read(CODEBOOK_FILE)?, read(ENCODER_FILE)?])
    }

    pub fn from_files(manifest: &[u8], codebook: &[u8], onnx: Cow<'static, [u8]>) -> Result<Self, ModelError> {
        let hash = sha256_hex(manifest);
        let manifest = Manifest::parse(manifest)?;
        let changed = "its SHA-256 is not the one in the manifest";
        require(sha256_hex(&onnx) == manifest.sha256.encoder, ENCODER_FILE, changed)?;
        require(sha256_hex(codebook) == manifest.sha256.codebook, CODEBOOK_FILE, changed)?;
        let codebook = Codebook::parse(codebook, &manifest)?;
        Ok(Self { manifest, codebook, onnx, hash })
    }

    /// Checks that the model takes what a domain's front end gives.
    pub fn check_fits(&self, profile: &Profile) -> Result<(), ModelError> {
        let takes: Vec<_> = self.manifest.inputs.iter().map(|input| input.name.as_str()).collect();
        let gives: Vec<_> = profile.features.iter().map(|feature| feature.name).collect();
        let (model_step, step) = (self.manifest.step_seconds, profile.step as f64 / SECOND as f64);
        let problem =
            format!("it takes {takes:?} every {model_step} s, but the pipeline gives {gives:?} every {step} s");
        let fits = |(takes, gives): (&&str, &&str)| takes == gives || *takes == ANY_INPUT;
        let names_fit = takes.len() == gives.len() && takes.iter().zip(&gives).all(fits);
        require(names_fit && model_step == step, MANIFEST_FILE, &problem)
    }
}
