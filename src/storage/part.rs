//! Streams in stored form, a few megabytes at a time. A part names streams, not workers, so any number can load it.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use driftline_operators::order::{Action, Order};
use driftline_operators::output::Output;
use driftline_operators::pipeline::{Pipeline, Setup};
use driftline_operators::stream::Stream;
use serde::{Deserialize, Serialize};

use super::sealed;

const PART_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Part<State> {
    pipeline: String,
    kind: String,
    streams: Vec<(String, State)>,
}

/// The streams that an epoch handed back.
pub struct Frozen(Vec<(Arc<Pipeline>, Vec<Arc<Stream>>)>);

impl Frozen {
    pub fn take(setup: &Setup, outputs: &mut [Output]) -> Self {
        Self(
            setup
                .pipelines
                .iter()
                .cloned()
                .zip(outputs.iter_mut().map(|output| std::mem::take(&mut output.frozen)))
                .collect(),
        )
    }

    /// Lets go of each stream as soon as it is written, so that its worker need not copy it.
    pub fn into_parts(self) -> impl Iterator<Item = Bytes> {
        self.0.into_iter().flat_map(|(pipeline, mut frozen)| {
            std::iter::from_fn(move || {
                let (mut streams, mut size) = (Vec::new(), 0);
                while size < PART_BYTES
                    && let Some(stream) = frozen.pop()
                {
                    let state = Bytes::from(stream.save());
                    size += state.len();
                    streams.push((stream.name.clone(), state));
                }
                let part = Part { pipeline: pipeline.name.clone(), kind: pipeline.kind.clone(), streams };
                (size > 0).then(|| sealed::seal(&part, size + size / 8))
            })
        })
    }
}

/// A part that has been read back.
pub struct Opened {
    pub pipeline: String,
    pub kind: String,
    pub streams: Vec<(String, Bytes)>,
}

impl Opened {
    pub fn new(sealed: &Bytes) -> Result<Self> {
        let Part::<&[u8]> { pipeline, kind, streams } = sealed::open(sealed)?;
        Ok(Self {
            pipeline,
            kind,
            streams: streams.into_iter().map(|(name, state)| (name, sealed.slice_ref(state))).collect(),
        })
    }

    pub fn into_orders(self, pipeline: usize, action: fn(Bytes) -> Action) -> Vec<Order> {
        self.streams.into_iter().map(|(stream, state)| Order { pipeline, stream, action: action(state) }).collect()
    }
}
