//! Small helpers around burn's tensors and layers.

use burn::module::Param;
use burn::nn::Linear;
use burn::prelude::*;
use rand::{Rng, RngExt};

pub const ON_GPU: bool = cfg!(feature = "gpu");

/// Where the optimiser's steps are taken. Everything else runs on the CPU.
pub fn training_device() -> Device {
    #[cfg(feature = "gpu")]
    return Device::wgpu(burn::tensor::DeviceKind::DefaultDevice);
    #[cfg(not(feature = "gpu"))]
    Device::flex()
}

pub fn tensor<const RANK: usize>(values: Vec<f32>, shape: [usize; RANK], device: &Device) -> Tensor<RANK> {
    Tensor::from_data(TensorData::new(values, shape), device)
}

pub fn values<const RANK: usize>(tensor: Tensor<RANK>) -> Vec<f32> {
    tensor.try_into_vec_as().expect("a tensor can be read")
}

pub fn indices(values: impl IntoIterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<_> = values.into_iter().map(|value| value as i32).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// A layer with He's initialisation. It draws from `rng` because burn's own generator is shared by the whole process.
pub fn seeded_linear(inputs: usize, outputs: usize, rng: &mut impl Rng, device: &Device) -> Linear {
    let bound = (6.0 / inputs as f32).sqrt();
    let weight = (0..inputs * outputs).map(|_| rng.random_range(-bound..bound)).collect();
    Linear {
        weight: Param::from_tensor(tensor(weight, [inputs, outputs], device)),
        bias: Some(Param::from_tensor(Tensor::zeros([outputs], device))),
    }
}

/// Applies a layer along the last axis, as one matrix product rather than a stack of small ones.
pub fn project(layer: &Linear, input: Tensor<3>) -> Tensor<3> {
    let [outer, inner, width] = input.dims();
    layer.forward(input.reshape([outer * inner, width])).reshape([outer, inner, layer.weight.dims()[1]])
}

/// `tolerance` is a share of the largest expected value.
#[cfg(test)]
pub fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert!(found.len() == expected.len() && largest > 0.0, "{what}");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance * largest, "{what}: {found} against {expected}");
    }
}
