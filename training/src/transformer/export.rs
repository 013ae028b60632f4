//! A transformer's streaming form, for one length of stride. Earlier keys, values and pauses come in as tensors.

use std::collections::HashMap;

use burn::module::ParamId;
use burn::nn::{LayerNorm, Linear};
use driftline_operators::model::StateTensor;

use super::{HEADS, Layer, SLOPES, SPAN, Transformer, WIDTH, lags};
use crate::onnx::Axis::{Dynamic, Fixed};
use crate::onnx::{Export, GraphBuilder, Value};
use crate::tensors::values;

const TIME_AXIS: i64 = 1;

/// The least and greatest input that calibration saw at a linear layer, by the id of its weights.
pub type Ranges = HashMap<ParamId, [f32; 2]>;

#[derive(Default)]
pub struct Streaming {
    pub graph: GraphBuilder,
    pub stride: usize,
    pub states: Vec<StateTensor>,
    /// The layers that are to be INT8.
    pub ranges: Ranges,
}

impl Transformer {
    pub fn export(&self, stride: usize) -> Export {
        let mut streaming = Streaming { stride, ..Streaming::default() };
        let inputs = self.input_gains.dims()[0];
        let steps = streaming.graph.input("steps", &[Dynamic("batch"), Fixed(stride), Fixed(inputs)]);
        let penalty = streaming.penalty(&steps, values(self.pause_weights.clone()));
        let scaled = streaming.with("Mul", &steps, &[inputs], values(self.input_gains.clone()));

        let mut signal = streaming.linear(&self.embed, &scaled);
        if let Some(actions) = &self.actions {
            signal = actions.add_to(&signal, &steps, &mut streaming.graph);
        }
        for layer in &self.layers {
            signal = streaming.layer(layer, &signal, Some(&penalty));
        }
        let features = streaming.norm(&self.last_norm, &signal);
        streaming.graph.output("features", &features, &[Dynamic("batch"), Fixed(stride), Fixed(WIDTH)]);
        Export { onnx: streaming.graph.finish("transformer"), width: WIDTH, states: streaming.states }
    }
}

impl Streaming {
    /// An operator whose second input is a constant.
    pub fn with(&mut self, operator: &str, input: &Value, shape: &[usize], constant: Vec<f32>) -> Value {
        let constant = self.graph.floats(shape, constant);
        self.graph.node(operator, &[input, &constant], &[])
    }

    /// With a penalty it also attends to the past. Without one, each stride is a sequence by itself.
    pub fn layer(&mut self, layer: &Layer, signal: &Value, penalty: Option<&Value>) -> Value {
        let (width, normal) = (layer.query.weight.dims()[0], self.norm(&layer.attention_norm, signal));
        let (queries, fresh) = (self.linear(&layer.query, &normal), self.linear(&layer.key_and_value, &normal));
        let both = if penalty.is_some() { self.after_past(&fresh, 2 * width) } else { fresh };
        let attended = self.attend(&queries, &both, penalty, width);
        let merged = self.linear(&layer.merge, &attended);
        let signal = self.graph.node("Add", &[signal, &merged], &[]);

        let normal = self.norm(&layer.feed_norm, &signal);
        let wide = self.linear(&layer.widen, &normal);
        let hidden = self.graph.node("Gelu", &[&wide], &[]);
        let narrow = self.linear(&layer.narrow, &hidden);
        self.graph.node("Add", &[&signal, &narrow], &[])
    }

    pub fn linear(&mut self, layer: &Linear, input: &Value) -> Value {
        let (shape, weights) = (layer.weight.dims(), values(layer.weight.val()));
        let product = match self.ranges.get(&layer.weight.id) {
            Some(range) => self.graph.int8_product(input, *range, shape, &weights),
            None => self.with("MatMul", input, &shape, weights),
        };
        self.with("Add", &product, &shape[1..], values(layer.bias.as_ref().expect("layers have biases").val()))
    }

    pub fn norm(&mut self, norm: &LayerNorm, input: &Value) -> Value {
        let parameters = [&norm.gamma, norm.beta.as_ref().expect("norms have biases")];
        let [scale, shift] = parameters.map(|parameter| self.graph.floats(&parameter.dims(), values(parameter.val())));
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
        let split = self.graph.node_with_lists("Reshape", rows, &[&[0, 0, HEADS as i64, -1]]);
        self.graph.transpose(&split, axes)
    }

    fn attend(&mut self, queries: &Value, keys_and_values: &Value, penalty: Option<&Value>, width: usize) -> Value {
        let queries = self.with("Div", queries, &[1], vec![((width / HEADS) as f32).sqrt()]);
        let [keys, values] = [0, width as i64].map(|start| {
            self.graph.node_with_lists("Slice", keys_and_values, &[&[start], &[start + width as i64], &[2]])
        });
        let (queries, keys) = (self.by_head(&queries, &[0, 2, 1, 3]), self.by_head(&keys, &[0, 2, 3, 1]));
        let mut scores = self.graph.node("MatMul", &[&queries, &keys], &[]);
        if let Some(penalty) = penalty {
            scores = self.graph.node("Sub", &[&scores, penalty], &[]);
        }
        let (weights, values) = (self.graph.node("Softmax", &[&scores], &[]), self.by_head(&values, &[0, 2, 1, 3]));
        let mixed = self.graph.node("MatMul", &[&weights, &values], &[]);
        let mixed = self.graph.transpose(&mixed, &[0, 2, 1, 3]);
        self.graph.node_with_lists("Reshape", &mixed, &[&[0, 0, width as i64]])
    }
}
