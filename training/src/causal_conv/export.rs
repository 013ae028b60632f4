//! The encoder's streaming form, in which each layer's past comes in as a tensor instead of as padding.
//!
//! This graph is most of the engine's CPU time. One `Gather` lays out a layer's taps with fewer copies than slices
//! would, and the bias rides in the `Gemm`: after a `MatMul`, ONNX Runtime fuses it into a slower GELU kernel.

use driftline_operators::model::StateTensor;

use super::{CausalConv, KERNEL, WIDTH, dilation, memory};
use crate::onnx::Axis::{Dynamic, Fixed};
use crate::onnx::{Export, GraphBuilder, Value};
use crate::tensors::values;

const TIME_AXIS: i64 = 1;

impl CausalConv {
    pub fn export(&self) -> Export {
        let mut graph = GraphBuilder::default();
        let (batch, time) = (Dynamic("batch"), Dynamic("time"));
        let mut channels = self.input_gains.dims()[0];
        let mut signal = graph.input("steps", &[batch, time, Fixed(channels)]);
        let (positions, output_shape) = (time_positions(&mut graph, &signal), output_shape(&mut graph, &signal));

        let mut states = Vec::new();
        for layer in 0..self.layers.len() {
            let (input, output) = (format!("past_{layer}"), format!("fresh_{layer}"));
            let rows = memory(layer);
            let past = graph.input(&input, &[batch, Fixed(rows), Fixed(channels)]);
            let fresh = graph.node_with_lists("Slice", &signal, &[&[-(rows as i64)], &[i64::MAX], &[TIME_AXIS]]);
            graph.output(&output, &fresh, &[batch, Dynamic(&format!("{output}_rows")), Fixed(channels)]);
            states.push(StateTensor { input, output, rows, width: channels });

            let history = graph.node("Concat", &[&past, &signal], &[("axis", TIME_AXIS)]);
            let offsets = graph.integers(&(0..KERNEL).map(|tap| (tap * dilation(layer)) as i64).collect::<Vec<_>>());
            let tap_positions = graph.node("Add", &[&positions, &offsets], &[]);
            let taps = graph.node("Gather", &[&history, &tap_positions], &[("axis", TIME_AXIS)]);
            let taps = graph.node_with_lists("Reshape", &taps, &[&[-1, (KERNEL * channels) as i64]]);

            let (weight, bias) = self.folded_parameters(layer);
            let (weight, bias) = (graph.floats(&[KERNEL * channels, WIDTH], weight), graph.floats(&[WIDTH], bias));
            let mixed = graph.node("Gemm", &[&taps, &weight, &bias], &[]);
            let mixed = graph.node("Reshape", &[&mixed, &output_shape], &[]);
            signal = graph.node("Gelu", &[&mixed], &[]);
            channels = WIDTH;
        }
        graph.output("features", &signal, &[batch, time, Fixed(WIDTH)]);
        Export { onnx: graph.finish("causal_conv"), width: WIDTH, states }
    }

    /// A layer's weight and bias, with the input gains folded into the first.
    fn folded_parameters(&self, layer: usize) -> (Vec<f32>, Vec<f32>) {
        let linear = &self.layers[layer];
        let mut weight = linear.weight.val();
        if layer == 0 {
            weight = weight * self.input_gains.clone().repeat_dim(0, KERNEL).unsqueeze_dim(1);
        }
        (values(weight), linear.bias.as_ref().map_or_else(|| vec![0.0; WIDTH], |bias| values(bias.val())))
    }
}

/// The column `[[0], [1], ..., [time - 1]]`.
fn time_positions(graph: &mut GraphBuilder, steps: &Value) -> Value {
    let time = graph.node("Shape", &[steps], &[("start", TIME_AXIS), ("end", TIME_AXIS + 1)]);
    let (start, end, step) = (graph.scalar(0), graph.node("Squeeze", &[&time], &[]), graph.scalar(1));
    let positions = graph.node("Range", &[&start, &end, &step], &[]);
    graph.node_with_lists("Unsqueeze", &positions, &[&[1]])
}

/// `[batch, time, WIDTH]`.
fn output_shape(graph: &mut GraphBuilder, steps: &Value) -> Value {
    let (leading, width) = (graph.node("Shape", &[steps], &[("end", TIME_AXIS + 1)]), graph.integers(&[WIDTH as i64]));
    graph.node("Concat", &[&leading, &width], &[("axis", 0)])
}
