//! Makes a pair of loops over slices into an operation that burn can differentiate.

use std::fmt::Debug;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use pulp::{Arch, Simd, WithSimd};

/// The methods must be `#[inline(always)]`, so that they are compiled for each width of vector.
pub trait Kernel<const INPUTS: usize>: Debug + Send + 'static {
    /// The output has the shape of the first input.
    fn forward(&self, inputs: [&[f32]; INPUTS], output: &mut [f32]);

    /// `upstream` is the output's gradient. Those of the inputs start as zeros.
    fn backward(&self, inputs: [&[f32]; INPUTS], output: &[f32], upstream: &[f32], gradients: [&mut [f32]; INPUTS]);
}

pub fn apply<const RANK: usize, const INPUTS: usize>(
    kernel: impl Kernel<INPUTS>,
    inputs: [Tensor<RANK>; INPUTS],
) -> Tensor<RANK> {
    const ON_THE_CPU: &str = "kernels are given tensors on the CPU";
    if !inputs.iter().any(|input| input.device().is_autodiff()) {
        let inputs = inputs.map(|input| input.try_into_primitive::<Flex>().expect(ON_THE_CPU).to_contiguous());
        return Tensor::from_primitive::<Flex>(forward(&kernel, &inputs));
    }
    let inputs = inputs.map(|input| if input.device().is_autodiff() { input } else { Tensor::from_inner(input) });
    let inputs = inputs.map(|input| input.try_into_primitive::<Autodiff<Flex>>().expect(ON_THE_CPU));
    let (nodes, inputs) = (inputs.each_ref().map(|it| it.node()), inputs.map(|it| it.primitive().to_contiguous()));
    let output = forward(&kernel, &inputs);
    let output = match Operation(kernel).prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish((inputs, output.clone()), output),
        OpsKind::UnTracked(step) => step.finish(output),
    };
    Tensor::from_primitive::<Autodiff<Flex>>(output)
}

fn forward<const INPUTS: usize>(kernel: &impl Kernel<INPUTS>, inputs: &[FlexTensor; INPUTS]) -> FlexTensor {
    let mut output = zeros_like(&inputs[0]);
    Arch::new().dispatch(ForwardPass(kernel, inputs.each_ref().map(FlexTensor::storage), output.storage_mut()));
    output
}

fn zeros_like(tensor: &FlexTensor) -> FlexTensor {
    FlexTensor::zeros(tensor.layout().shape().clone(), tensor.dtype())
}

#[derive(Debug)]
struct Operation<K>(K);

impl<K: Kernel<INPUTS>, const INPUTS: usize> Backward<Flex, INPUTS> for Operation<K> {
    type State = ([FlexTensor; INPUTS], FlexTensor);

    fn backward(self, ops: Ops<Self::State, INPUTS>, all_gradients: &mut Gradients, _: &mut Checkpointer) {
        let ((inputs, output), upstream) = (ops.state, all_gradients.consume::<Flex>(&ops.node).to_contiguous());
        let mut gradients = inputs.each_ref().map(zeros_like);
        Arch::new().dispatch(BackwardPass {
            kernel: &self.0,
            inputs: inputs.each_ref().map(FlexTensor::storage),
            output: output.storage(),
            upstream: upstream.storage(),
            gradients: gradients.each_mut().map(FlexTensor::storage_mut),
        });
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let Some(parent) = parent {
                all_gradients.register::<Flex>(parent.id, gradient);
            }
        }
    }
}

// Closures would be shorter, but are not always inlined into the code for the CPU's widest vectors.
struct ForwardPass<'a, K, const INPUTS: usize>(&'a K, [&'a [f32]; INPUTS], &'a mut [f32]);

impl<K: Kernel<INPUTS>, const INPUTS: usize> WithSimd for ForwardPass<'_, K, INPUTS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        self.0.forward(self.1, self.2);
    }
}

struct BackwardPass<'a, K, const INPUTS: usize> {
    kernel: &'a K,
    inputs: [&'a [f32]; INPUTS],
    output: &'a [f32],
    upstream: &'a [f32],
    gradients: [&'a mut [f32]; INPUTS],
}

impl<K: Kernel<INPUTS>, const INPUTS: usize> WithSimd for BackwardPass<'_, K, INPUTS> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        self.kernel.backward(self.inputs, self.output, self.upstream, self.gradients);
    }
}
