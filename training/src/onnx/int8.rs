//! Matrix products in INT8. Every scale is fixed at export, so one stream cannot change another's result.

use super::{GraphBuilder, Value, proto};

/// Weights use seven of their eight bits. Without VNNI, a CPU adds two products in 16 bits, and larger ones saturate.
const LARGEST_WEIGHT: f32 = 63.0;

impl GraphBuilder {
    /// `input × weights`. Inputs outside `[least, greatest]` are clipped, and each output has its own scale.
    pub fn int8_product(&mut self, input: &Value, range: [f32; 2], shape: [usize; 2], weights: &[f32]) -> Value {
        let (least, greatest, outputs) = (range[0].min(0.0), range[1].max(1e-6), shape[1]);
        let input_scale = (greatest - least) / f32::from(u8::MAX);
        let zero = self.bytes(&[], proto::UINT8, vec![(-least / input_scale).round() as u8]);
        let scale = self.floats(&[], vec![input_scale]);
        let input = self.node("QuantizeLinear", &[input, &scale, &zero], &[]);

        let largest = |output| weights[output..].iter().step_by(outputs).fold(1e-12, |most, it| it.abs().max(most));
        let scales: Vec<f32> = (0..outputs).map(|output| largest(output) / LARGEST_WEIGHT).collect();
        let rounded = weights.iter().zip(scales.iter().cycle()).map(|(weight, scale)| (weight / scale).round() as i8);
        let weights = self.bytes(&shape, proto::INT8, rounded.map(i8::cast_unsigned).collect());

        let sums = self.node("MatMulInteger", &[&input, &weights, &zero], &[]);
        let sums = self.node("Cast", &[&sums], &[("to", proto::FLOAT.into())]);
        let scales = self.floats(&[outputs], scales.iter().map(|scale| scale * input_scale).collect());
        self.node("Mul", &[&sums, &scales], &[])
    }

    fn bytes(&mut self, shape: &[usize], data_type: i32, bytes: Vec<u8>) -> Value {
        self.constant(shape, proto::Tensor { data_type, raw_data: Some(bytes), ..Default::default() })
    }
}
