//! The transformer's streaming form, for one length of stride. Earlier keys, values and pauses come in as tensors.

use burn::nn::{LayerNorm, Linear};
use driftline_operators::model::StateTensor;

use super::{HEAD_WIDTH, HEADS, SLOPES, SPAN, Transformer, WIDTH, lags};
use crate::onnx::Axis::{Dynamic, Fixed};
use crate::onnx::{Export, GraphBuilder, Value};
use crate::tensors::values;

const TIME_AXIS: i64 = 1;

struct Streaming {
    graph: GraphBuilder,
    stride: usize,
    states: Vec<StateTensor>,
}

impl Transformer {
    pub fn export(&self, stride: usize) -> Export {
        let mut streaming = Streaming { graph: GraphBuilder::default(), stride, states: Vec::new() };
        let inputs = self.input_gains.dims()[0];
        let steps = streaming.graph.input("steps", &[Dynamic("batch"), Fixed(stride), Fixed(inputs)]);
        let penalty = streaming.penalty(&steps, values(self.pause_weights.clone()));
        let scaled = streaming.with("Mul", &steps, &[inputs], values(self.input_gains.clone()));

        let mut signal = streaming.linear(&self.embed, &scaled);
        if let Some(actions) = &self.actions {
            signal = actions.add_to(&signal, &steps, &mut streaming.graph);
        }
        for layer in &self.layers {
            let normal = streaming.norm(&layer.attention_norm, &signal);
            let (queries, fresh) =
                (streaming.linear(&layer.query, &normal), streaming.linear(&layer.key_and_value, &normal));
            let both = streaming.after_past(&fresh, 2 * WIDTH);
            let attended = streaming.attend(&queries, &both, &penalty);
            let merged = streaming.linear(&layer.merge, &attended);
            signal = streaming.graph.node("Add", &[&signal, &merged], &[]);

            let normal = streaming.norm(&layer.feed_norm, &signal);
            let wide = streaming.linear(&layer.widen, &normal);
            let hidden = streaming.graph.node("Gelu", &[&wide], &[]);
            let narrow = streaming.linear(&layer.narrow, &hidden);
            signal = streaming.graph.node("Add", &[&signal, &narrow], &[]);
        }
        let features = streaming.norm(&self.last_norm, &signal);
        streaming.graph.output("features", &features, &[Dynamic("batch"), Fixed(stride), Fixed(WIDTH)]);
        Export { onnx: streaming.graph.finish("transformer"), width: WIDTH, states: streaming.states }
    }
}

impl Streaming {
    /// An operator whose second input is a constant.
    fn with(&mut self, operator: &str, input: &Value, shape: &[usize], constant: Vec<f32>) -> Value {
        let constant = self.graph.floats(shape, constant);
        self.graph.node(operator, &[input, &constant], &[])
    }

    fn linear(&mut self, layer: &Linear, input: &Value) -> Value {
        let shape = layer.weight.dims();
        let product = self.with("MatMul", input, &shape, values(layer.weight.val()));
        self.with("Add", &product, &shape[1..], values(layer.bias.as_ref().expect("layers have biases").val()))
    }

    fn norm(&mut self, norm: &LayerNorm, input: &Value) -> Value {
        let parameters = [&norm.gamma, norm.beta.as_ref().expect("norms have biases")];
        let [scale, shift] = parameters.map(|parameter| self.graph.floats(&[WIDTH], values(parameter.val())));
        self.graph.node("LayerNormalization", &[input, &scale, &shift], &[])
    }

    fn last(&mut self, rows: &Value, count: usize) -> Value {
        self.graph.node_with_lists("Slice", rows, &[&[-(count as i64)], &[i64::MAX], &[TIME_AXIS]])
    }

    /// Makes these rows a state, and gives them behind the [`SPAN`] that came before.
    fn after_past(&mut self, rows: &Value, width: usize) -> Value {
        let [input, output] = ["past", "fresh"].map(|name| format!("{name}_{}", self.states.len()));
        let past = self.graph.input(&input, &[Dynamic("batch"), Fixed(SPAN), Fixed(width)]);
        let fresh = self.last(rows, SPAN.min(self.stride));
        self.graph.output(&output, &fresh, &[Dynamic("batch"), Fixed(SPAN.min(self.stride)), Fixed(width)]);
        self.states.push(StateTensor { input, output, rows: SPAN, width });
        self.graph.node("Concat", &[&past, rows], &[("axis", TIME_AXIS)])
    }

    /// `[batch, HEADS, stride, SPAN + stride]`: what each score loses to distance.
    fn penalty(&mut self, steps: &Value, pause_weights: Vec<f32>) -> Value {
        let pauses = self.with("MatMul", steps, &[pause_weights.len(), 1], pause_weights);
        let (pauses, axis) = (self.after_past(&pauses, 1), self.graph.scalar(TIME_AXIS));
        let clock = self.graph.node("CumSum", &[&pauses, &axis], &[]);
        let (at_queries, at_keys) = (self.last(&clock, self.stride), self.graph.transpose(&clock, &[0, 2, 1]));
        let paused = self.graph.node("Sub", &[&at_queries, &at_keys], &[]);
        let distance = self.with("Add", &paused, &[self.stride, SPAN + self.stride], lags(self.stride));
        let distance = self.graph.node_with_lists("Unsqueeze", &distance, &[&[1]]);
        self.with("Mul", &distance, &[HEADS, 1, 1], SLOPES.into())
    }

    fn by_head(&mut self, rows: &Value, axes: &[i64]) -> Value {
        let split = self.graph.node_with_lists("Reshape", rows, &[&[0, 0, HEADS as i64, HEAD_WIDTH as i64]]);
        self.graph.transpose(&split, axes)
    }

    fn attend(&mut self, queries: &Value, keys_and_values: &Value, penalty: &Value) -> Value {
        let queries = self.with("Div", queries, &[1], vec![(HEAD_WIDTH as f32).sqrt()]);
        let [keys, values] = [0, WIDTH as i64].map(|start| {
            self.graph.node_with_lists("Slice", keys_and_values, &[&[start], &[start + WIDTH as i64], &[2]])
        });
        let (queries, keys) = (self.by_head(&queries, &[0, 2, 1, 3]), self.by_head(&keys, &[0, 2, 3, 1]));
        let scores = self.graph.node("MatMul", &[&queries, &keys], &[]);
        let scores = self.graph.node("Sub", &[&scores, penalty], &[]);
        let (weights, values) = (self.graph.node("Softmax", &[&scores], &[]), self.by_head(&values, &[0, 2, 1, 3]));
        let mixed = self.graph.node("MatMul", &[&weights, &values], &[]);
        let mixed = self.graph.transpose(&mixed, &[0, 2, 1, 3]);
        self.graph.node_with_lists("Reshape", &mixed, &[&[0, 0, WIDTH as i64]])
    }
}
