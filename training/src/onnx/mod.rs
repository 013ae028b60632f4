//! Writes ONNX graphs, of any architecture.

mod int8;
pub mod proto;

use driftline_operators::model::StateTensor;
use prost::Message;

const OPSET: i64 = 20;
/// The file format version that came with that operator set.
const IR_VERSION: i64 = 9;

/// A streaming encoder's ONNX file, and what its manifest must say about it.
pub struct Export {
    pub onnx: Vec<u8>,
    pub width: usize,
    pub states: Vec<StateTensor>,
}

#[derive(Clone, Copy)]
pub enum Axis<'a> {
    Fixed(usize),
    Dynamic(&'a str),
}

/// A tensor in a graph under construction.
#[derive(Clone)]
pub struct Value(String);

#[derive(Default)]
pub struct GraphBuilder {
    graph: proto::Graph,
}

impl GraphBuilder {
    pub fn input(&mut self, name: &str, shape: &[Axis]) -> Value {
        self.graph.input.push(float_tensor(name, shape));
        Value(name.into())
    }

    /// Exposes a value under `name`. ONNX Runtime removes the `Identity` when it loads the graph.
    pub fn output(&mut self, name: &str, value: &Value, shape: &[Axis]) {
        self.push_node(name.into(), "Identity", &[value], &[]);
        self.graph.output.push(float_tensor(name, shape));
    }

    pub fn floats(&mut self, shape: &[usize], float_data: Vec<f32>) -> Value {
        self.constant(shape, proto::Tensor { data_type: proto::FLOAT, float_data, ..Default::default() })
    }

    pub fn integers(&mut self, values: &[i64]) -> Value {
        self.constant(&[values.len()], integer_tensor(values))
    }

    pub fn scalar(&mut self, value: i64) -> Value {
        self.constant(&[], integer_tensor(&[value]))
    }

    pub fn node(&mut self, operator: &str, inputs: &[&Value], attributes: &[(&str, i64)]) -> Value {
        self.push_node(format!("{}_{}", operator.to_lowercase(), self.graph.node.len()), operator, inputs, attributes)
    }

    /// A node whose inputs after the first are constant lists, such as a shape or axes.
    pub fn node_with_lists(&mut self, operator: &str, input: &Value, lists: &[&[i64]]) -> Value {
        let lists: Vec<_> = lists.iter().map(|list| self.integers(list)).collect();
        self.node(operator, &std::iter::once(input).chain(&lists).collect::<Vec<_>>(), &[])
    }

    pub fn transpose(&mut self, input: &Value, axes: &[i64]) -> Value {
        let output = self.node("Transpose", &[input], &[]);
        let order = proto::Attribute { name: "perm".into(), int: None, ints: axes.into(), kind: proto::INTS_ATTRIBUTE };
        self.graph.node.last_mut().expect("one was just added").attribute.push(order);
        output
    }

    pub fn finish(self, name: &str) -> Vec<u8> {
        let model = proto::Model {
            ir_version: IR_VERSION,
            producer_name: env!("CARGO_PKG_NAME").into(),
            graph: Some(proto::Graph { name: name.into(), ..self.graph }),
            opset_import: vec![proto::OperatorSet { version: OPSET }],
        };
        model.encode_to_vec()
    }

    fn constant(&mut self, shape: &[usize], tensor: proto::Tensor) -> Value {
        let name = format!("constant_{}", self.graph.initializer.len());
        let dims = shape.iter().map(|size| *size as i64).collect();
        self.graph.initializer.push(proto::Tensor { name: name.clone(), dims, ..tensor });
        Value(name)
    }

    fn push_node(&mut self, output: String, operator: &str, inputs: &[&Value], attributes: &[(&str, i64)]) -> Value {
        let attribute = |&(name, value): &(&str, i64)| proto::Attribute {
            name: name.into(),
            int: Some(value),
            ints: Vec::new(),
            kind: proto::INT_ATTRIBUTE,
        };
        self.graph.node.push(proto::Node {
            input: inputs.iter().map(|value| value.0.clone()).collect(),
            output: vec![output.clone()],
            op_type: operator.into(),
            attribute: attributes.iter().map(attribute).collect(),
        });
        Value(output)
    }
}

fn integer_tensor(values: &[i64]) -> proto::Tensor {
    proto::Tensor { data_type: proto::INT64, int64_data: values.to_vec(), ..Default::default() }
}

fn float_tensor(name: &str, shape: &[Axis]) -> proto::ValueInfo {
    let dimension = |axis: &Axis| match *axis {
        Axis::Fixed(size) => proto::Dimension { size: Some(size as i64), name: None },
        Axis::Dynamic(name) => proto::Dimension { size: None, name: Some(name.into()) },
    };
    let shape = Some(proto::Shape { dim: shape.iter().map(dimension).collect() });
    let tensor_type = Some(proto::TensorType { elem_type: proto::FLOAT, shape });
    proto::ValueInfo { name: name.into(), value_type: Some(proto::ValueType { tensor_type }) }
}
