//! The action at each step, as an input of an encoder. The network derives it, so a manifest need not list it.

use burn::module::Param;
use burn::nn::Linear;
use burn::prelude::*;
use rand::Rng;

use crate::causal_conv::WIDTH;
use crate::corpus::{Role, inputs_with};
use crate::onnx::{GraphBuilder, Value};
use crate::tensors::{project, seeded_linear, tensor, values};

/// A cell rests below this rate, in C. A charger's hold ends just above it.
const RESTING_RATE: f32 = 0.02;
/// Charge and discharge. Rest is an observed step with neither, and a hidden step has no action.
const FLAGS: usize = 2;

#[derive(Module, Debug)]
pub struct Actions {
    /// `[inputs, FLAGS]`: a flag is set where this sum of the inputs is positive.
    tests: Tensor<2>,
    embed: Linear,
}

impl Actions {
    /// `None` for a corpus without a [`Role::Rate`].
    pub fn new(roles: &[Role], rng: &mut impl Rng, device: &Device) -> Option<Self> {
        inputs_with(roles, &[Role::Rate]).first()?;
        let test = |role: &Role| match role {
            Role::Rate => [1.0, -1.0],
            Role::Presence => [-RESTING_RATE; FLAGS],
            _ => [0.0; FLAGS],
        };
        let tests = tensor(roles.iter().flat_map(test).collect(), [roles.len(), FLAGS], device);
        let weight = Param::from_tensor((seeded_linear(FLAGS, WIDTH, rng, device).weight.val() * 0.4).detach());
        Some(Self { tests, embed: Linear { weight, bias: None } })
    }

    fn flags(&self, steps: Tensor<3>) -> Tensor<3> {
        steps.matmul(self.tests.clone().unsqueeze()).greater_elem(0.0).float()
    }

    /// From steps in the front end's units, what their actions add to their embeddings.
    pub fn forward(&self, steps: Tensor<3>) -> Tensor<3> {
        project(&self.embed, self.flags(steps))
    }

    /// The same in an export.
    pub fn add_to(&self, embedded: &Value, steps: &Value, graph: &mut GraphBuilder) -> Value {
        let [tests, weight] =
            [self.tests.clone(), self.embed.weight.val()].map(|matrix| graph.floats(&matrix.dims(), values(matrix)));
        let sums = graph.node("MatMul", &[steps, &tests], &[]);
        let signs = graph.node("Sign", &[&sums], &[]);
        let flags = graph.node("Relu", &[&signs], &[]);
        let actions = graph.node("MatMul", &[&flags, &weight], &[]);
        graph.node("Add", &[embedded, &actions], &[])
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn charge_discharge_and_rest_are_told_from_the_rate() {
        let (mut rng, device) = (rand_chacha::ChaCha8Rng::seed_from_u64(0), Device::flex());
        let actions = Actions::new(&[Role::Signal, Role::Rate, Role::Presence], &mut rng, &device).unwrap();
        let steps = [[1.0, 0.03, 1.0], [1.0, -2.0, 1.0], [1.0, -0.01, 1.0], [0.0; 3]].concat();
        let flags = values(actions.flags(tensor(steps, [4, 1, 3], &device)));
        assert_eq!(flags, [[1.0, 0.0], [0.0, 1.0], [0.0; 2], [0.0; 2]].concat());
    }
}
