//! Runs a streaming ONNX encoder over a batch of streams, carrying each one's layer state between strides.

use ort::session::{Session, SessionInputValue};
use ort::value::{Outlet, TensorRef};
use rand::{RngExt, SeedableRng};

use super::manifest::LARGEST_DIMENSION;
use super::{ENCODER_FILE, Manifest, ModelError, StateTensor, invalid, require, runtime};

/// Streams in one inference: enough to amortise the call, few enough that activations stay in the L2 cache.
pub const BATCH: usize = 8;

/// One stream's memory of its past inputs: a ring of rows for each layer.
#[derive(Clone, Debug)]
pub struct LayerState {
    rings: Vec<Ring>,
}

#[derive(Clone, Debug)]
struct Ring {
    values: Box<[f32]>,
    oldest: usize,
}

impl Ring {
    fn append(&mut self, fresh: &[f32]) {
        let (before_wrap, after_wrap) = fresh.split_at(fresh.len().min(self.values.len() - self.oldest));
        self.values[self.oldest..][..before_wrap.len()].copy_from_slice(before_wrap);
        self.values[..after_wrap.len()].copy_from_slice(after_wrap);
        self.oldest = (self.oldest + fresh.len()) % self.values.len();
    }

    fn copy_to(&self, batch: &mut Vec<f32>) {
        batch.extend_from_slice(&self.values[self.oldest..]);
        batch.extend_from_slice(&self.values[..self.oldest]);
    }
}

impl LayerState {
    pub fn new(manifest: &Manifest) -> Self {
        let ring = |state: &StateTensor| Ring { values: vec![0.0; state.rows * state.width].into(), oldest: 0 };
        Self { rings: manifest.states.iter().map(ring).collect() }
    }
}

/// One worker's session. A stream's features never depend on which streams share its batch.
pub struct Encoder {
    session: Session,
    manifest: Manifest,
    batch: usize,
    /// Reused buffers: the batched input of each state tensor, and the batch's features.
    pasts: Vec<Vec<f32>>,
    features: Vec<f32>,
}

fn open(onnx: &[u8]) -> Result<Session, ModelError> {
    let mut builder =
        Session::builder(runtime::environment()?)?.with_intra_threads(1)?.with_intra_op_spinning(false)?;
    #[cfg(feature = "cuda")]
    {
        // TF32 would round the products far more coarsely than a CPU that audits them.
        let provider = ort::ep::CUDA::default().with_tf32(false).build().error_on_failure();
        let help = "this build needs a GPU, and ONNX Runtime's GPU package in `onnx_runtime` or ORT_DYLIB_PATH";
        builder = builder
            .with_execution_providers([provider])
            .map_err(|error| ModelError::Runtime(format!("{error}\n  help: {help}")))?;
    }
    builder.commit_from_memory(onnx).map_err(|error| invalid(ENCODER_FILE, error))
}

/// The size of one axis of a tensor that has three.
fn fixed_size(tensor: &Outlet, axis: usize) -> Result<usize, ModelError> {
    let size = tensor.dtype().tensor_shape().filter(|shape| shape.len() == 3).map(|shape| shape[axis]);
    let size = size.and_then(|size| usize::try_from(size).ok()).filter(|size| (1..=LARGEST_DIMENSION).contains(size));
    let problem =
        format!("`{}` needs three axes, and a size from 1 to {LARGEST_DIMENSION} on axis {axis}", tensor.name());
    size.ok_or_else(|| invalid(ENCODER_FILE, problem))
}

impl Encoder {
    /// A graph's `width` and `states`, for its manifest. Its other inputs and outputs pair up in order, as states.
    pub fn shapes(onnx: &[u8]) -> Result<(usize, Vec<StateTensor>), ModelError> {
        let session = open(onnx)?;
        let pasts: Vec<_> = session.inputs().iter().filter(|input| input.name() != "steps").collect();
        let (features, fresh): (Vec<_>, Vec<_>) =
            session.outputs().iter().partition(|output| output.name() == "features");
        let is_whole = features.len() == 1 && pasts.len() + 1 == session.inputs().len() && pasts.len() == fresh.len();
        require(
            is_whole,
            ENCODER_FILE,
            "it needs the input `steps`, the output `features`, and an output for each other input",
        )?;
        let state = |(past, fresh): (&Outlet, &Outlet)| {
            let (rows, width) = (fixed_size(past, 1)?, fixed_size(past, 2)?);
            Ok(StateTensor { input: past.name().into(), output: fresh.name().into(), rows, width })
        };
        Ok((fixed_size(features[0], 2)?, pasts.into_iter().zip(fresh).map(state).collect::<Result<_, ModelError>>()?))
    }

    /// Loads the graph and tries it, so that one that does not fit its manifest fails here and not on live data.
    pub fn new(onnx: &[u8], manifest: &Manifest) -> Result<Self, ModelError> {
        let session = open(onnx)?;
        let pasts = vec![Vec::new(); manifest.states.len()];
        let mut encoder = Self { session, manifest: manifest.clone(), batch: BATCH, pasts, features: Vec::new() };
        if !encoder.ignores_batch_companions()? {
            tracing::warn!(
                "the results of model {:?} vary with the batch, so it runs one stream at a time",
                manifest.name
            );
            encoder.batch = 1;
        }
        Ok(encoder)
    }

    /// Streams in one inference: [`BATCH`], or 1 for a graph whose results vary with the batch.
    pub fn batch_size(&self) -> usize {
        self.batch
    }

    /// Encodes the same number of new steps for each stream, and advances its state.
    ///
    /// `steps` is `[streams, count, inputs]` and the result is `[streams, count, width]`.
    pub fn encode(&mut self, steps: &[f32], states: &mut [&mut LayerState]) -> Result<&[f32], ModelError> {
        self.features.clear();
        let per_stream = steps.len() / states.len();
        for (steps, states) in steps.chunks(per_stream * self.batch).zip(states.chunks_mut(self.batch)) {
            self.infer(steps, states)?;
        }
        Ok(&self.features)
    }

    fn infer(&mut self, steps: &[f32], states: &mut [&mut LayerState]) -> Result<(), ModelError> {
        let Self { session, manifest, pasts, features, .. } = self;
        let (streams, channels) = (states.len(), manifest.inputs.len());
        let count = steps.len() / (streams * channels);

        let mut inputs: Vec<(&str, SessionInputValue)> = Vec::with_capacity(1 + pasts.len());
        inputs.push(("steps", TensorRef::from_array_view(([streams, count, channels], steps))?.into()));
        for (layer, (tensor, past)) in manifest.states.iter().zip(pasts).enumerate() {
            past.clear();
            states.iter().for_each(|state| state.rings[layer].copy_to(past));
            let past = TensorRef::from_array_view(([streams, tensor.rows, tensor.width], &past[..]))?;
            inputs.push((&tensor.input, past.into()));
        }

        let outputs = session.run(inputs).map_err(|error| invalid(ENCODER_FILE, error))?;
        let output = |name: &str, rows: std::ops::RangeInclusive<usize>, width: usize| {
            let value = outputs.get(name).ok_or_else(|| invalid(ENCODER_FILE, format!("it has no output `{name}`")))?;
            let (shape, values) = value.try_extract_tensor::<f32>()?;
            match shape[..] {
                [a, b, c] if a as usize == streams && rows.contains(&(b as usize)) && c as usize == width => Ok(values),
                _ => Err(invalid(ENCODER_FILE, format!("`{name}` has shape {shape}, not [batch, {rows:?}, {width}]"))),
            }
        };
        features.extend_from_slice(output("features", count..=count, manifest.width)?);
        for (layer, tensor) in manifest.states.iter().enumerate() {
            let fresh = output(&tensor.output, 1..=tensor.rows, tensor.width)?;
            for (state, rows) in states.iter_mut().zip(fresh.chunks(fresh.len() / streams)) {
                state.rings[layer].append(rows);
            }
        }
        Ok(())
    }

    /// ONNX Runtime does not promise this, so it is tried for this graph on this CPU, at every batch size.
    fn ignores_batch_companions(&mut self) -> Result<bool, ModelError> {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let per_stream = self.manifest.stride * self.manifest.inputs.len();
        let steps: Vec<f32> =
            (0..BATCH * per_stream).map(|index| rng.random::<f32>() * (1 + index / per_stream) as f32).collect();
        let mut results = Vec::new();
        for size in 1..=BATCH {
            let mut states = vec![LayerState::new(&self.manifest); BATCH];
            self.batch = size;
            results.push(self.encode(&steps, &mut states.iter_mut().collect::<Vec<_>>())?.to_vec());
        }
        let is_finite = results[0].iter().all(|value| value.is_finite());
        require(is_finite, ENCODER_FILE, "its `features` are not numbers")?;
        Ok(results.iter().all(|features| *features == results[0]))
    }
}
