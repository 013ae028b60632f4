use serde::{Deserialize, Serialize};

use super::{Codebook, MANIFEST_FILE, ModelError, invalid, require, sha256_hex};

/// The version of the model folder that this build reads and writes.
pub const FORMAT: u32 = 1;

/// Far above any real model, and low enough that a slip cannot exhaust memory.
pub(super) const LARGEST_DIMENSION: usize = 16_384;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format: u32,
    pub name: String,
    /// The last axis of the ONNX input `steps`, which is `[batch, stride, inputs]`.
    pub inputs: Vec<Input>,
    pub step_seconds: f64,
    /// How many of the encoder's latest outputs are averaged into an embedding. A multiple of `stride`.
    pub window: usize,
    pub stride: usize,
    /// The last axis of the ONNX output `features`, which is `[batch, stride, width]`.
    pub width: usize,
    pub states: Vec<StateTensor>,
    pub baseline: Baseline,
    /// How the model was made, for people to read.
    pub training: serde_json::Value,
    pub sha256: Hashes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    pub name: String,
    pub unit: String,
}

/// What one layer remembers between strides: `rows` rows, oldest first, all zero at the start of a stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateTensor {
    /// The ONNX input, `[batch, rows, width]`.
    pub input: String,
    /// The ONNX output, `[batch, n, width]` with `n <= rows`: rows to append, pushing out the oldest.
    pub output: String,
    pub rows: usize,
    pub width: usize,
}

/// What a stream is compared with until it has a past of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    /// The share of windows in each cluster.
    pub occupancy: Vec<f64>,
    /// A window's novelty, and the Jensen-Shannon divergence, that sound streams pass about once a year.
    pub novelty: f64,
    pub jsd: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hashes {
    pub encoder: String,
    pub codebook: String,
}

impl Manifest {
    /// How many steps back the layer state depends on, in whole strides.
    pub fn memory(&self) -> usize {
        self.states.iter().map(|state| state.rows).sum::<usize>().next_multiple_of(self.stride)
    }

    /// The manifest's file and the codebook's, for this manifest with that codebook.
    pub fn files_with(mut self, codebook: &Codebook) -> [Vec<u8>; 2] {
        let codebook = serde_json::to_string(codebook).expect("it has string keys") + "\n";
        self.sha256.codebook = sha256_hex(codebook.as_bytes());
        [serde_json::to_string_pretty(&self).expect("it has string keys") + "\n", codebook].map(String::into_bytes)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, ModelError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let unreadable = |error| invalid(MANIFEST_FILE, error);
        let check = |holds, problem: &str| require(holds, MANIFEST_FILE, problem);

        let Versioned { format } = serde_json::from_slice(bytes).map_err(unreadable)?;
        check(format == FORMAT, &format!("it has format {format}, and this build reads format {FORMAT}"))?;
        let manifest: Self = serde_json::from_slice(bytes).map_err(unreadable)?;

        let states = manifest.states.iter().flat_map(|state| [state.rows, state.width]);
        let mut sizes = states.chain([manifest.inputs.len(), manifest.window, manifest.stride, manifest.width]);
        let in_range = sizes.all(|size| (1..=LARGEST_DIMENSION).contains(&size));
        check(in_range, &format!("every size must be from 1 to {LARGEST_DIMENSION}"))?;
        check(manifest.window.is_multiple_of(manifest.stride), "`window` must be a multiple of `stride`")?;
        let Baseline { occupancy, novelty, jsd } = &manifest.baseline;
        let shares = occupancy.iter().all(|share| *share >= 0.0) && (occupancy.iter().sum::<f64>() - 1.0).abs() < 1e-3;
        check(shares, "`baseline.occupancy` must hold shares that add up to 1")?;
        check(*novelty > 0.0 && *jsd > 0.0, "the baseline's thresholds must be positive")?;
        Ok(manifest)
    }
}

#[cfg(test)]
impl Manifest {
    /// For embeddings of one number, a step apart.
    pub fn for_tests(window: usize, occupancy: &[f64]) -> Self {
        let manifest = serde_json::json!({
            "format": FORMAT, "name": "", "inputs": [], "step_seconds": 1, "window": window, "stride": 1, "width": 1,
            "states": [], "baseline": {"occupancy": occupancy, "novelty": 1, "jsd": 1}, "training": null,
            "sha256": {"encoder": "", "codebook": ""},
        });
        serde_json::from_value(manifest).unwrap()
    }
}
