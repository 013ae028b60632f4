//! GELU, softmax and layer norm for the CPU, each with its own gradient.
//!
//! burn's CPU back end takes `erf` and `exp` a value at a time, and differentiates the other two as chains of small
//! operations, which together cost more than the matrix products. On a GPU, burn's own are used.

mod operation;
mod vector;

use burn::nn::{LayerNorm, LayerNormConfig};
use burn::prelude::*;
use burn::tensor::activation;

use self::operation::{Kernel, apply};
use self::vector::{exp, largest, normal, sum};
use crate::tensors::ON_GPU;

pub fn gelu<const RANK: usize>(input: Tensor<RANK>) -> Tensor<RANK> {
    if ON_GPU { activation::gelu(input) } else { apply(Gelu, [input]) }
}

/// Along the last axis.
pub fn softmax<const RANK: usize>(scores: Tensor<RANK>) -> Tensor<RANK> {
    let width = scores.dims()[RANK - 1];
    if ON_GPU { activation::softmax(scores, RANK - 1) } else { apply(Softmax { width }, [scores]) }
}

/// `norm` must have the default configuration.
pub fn layer_norm(norm: &LayerNorm, rows: Tensor<3>) -> Tensor<3> {
    let Some(beta) = norm.beta.as_ref().filter(|_| !ON_GPU) else { return norm.forward(rows) };
    let epsilon = LayerNormConfig::new(rows.dims()[2]).epsilon as f32;
    apply(Norm { epsilon }, [rows, norm.gamma.val().unsqueeze(), beta.val().unsqueeze()])
}

#[derive(Debug)]
struct Gelu;

impl Kernel<1> for Gelu {
    #[inline(always)]
    fn forward(&self, [input]: [&[f32]; 1], output: &mut [f32]) {
        for (output, x) in output.iter_mut().zip(input) {
            *output = x * normal(*x).0;
        }
    }

    #[inline(always)]
    fn backward(&self, [input]: [&[f32]; 1], _: &[f32], upstream: &[f32], [gradient]: [&mut [f32]; 1]) {
        for ((gradient, x), upstream) in gradient.iter_mut().zip(input).zip(upstream) {
            let (below, density) = normal(*x);
            *gradient = upstream * (below + x * density);
        }
    }
}

#[derive(Debug)]
struct Softmax {
    width: usize,
}

impl Kernel<1> for Softmax {
    #[inline(always)]
    fn forward(&self, [scores]: [&[f32]; 1], output: &mut [f32]) {
        for (output, scores) in output.chunks_exact_mut(self.width).zip(scores.chunks_exact(self.width)) {
            let best = largest(scores);
            output.iter_mut().zip(scores).for_each(|(output, score)| *output = score - best);
        }
        // In one pass, since a row may be narrower than a vector.
        for share in output.iter_mut() {
            *share = exp(*share);
        }
        for shares in output.chunks_exact_mut(self.width) {
            let scale = sum([shares], |[share]| share).recip();
            shares.iter_mut().for_each(|share| *share *= scale);
        }
    }

    #[inline(always)]
    fn backward(&self, _: [&[f32]; 1], output: &[f32], upstream: &[f32], [gradient]: [&mut [f32]; 1]) {
        let rows = output.chunks_exact(self.width).zip(upstream.chunks_exact(self.width));
        for (gradient, (shares, upstream)) in gradient.chunks_exact_mut(self.width).zip(rows) {
            let mean = sum([shares, upstream], |[share, upstream]| share * upstream);
            for at in 0..self.width {
                gradient[at] = shares[at] * (upstream[at] - mean);
            }
        }
    }
}

#[derive(Debug)]
struct Norm {
    epsilon: f32,
}

impl Norm {
    /// A row's mean, and the inverse of its deviation.
    #[inline(always)]
    fn moments(&self, row: &[f32]) -> (f32, f32) {
        let mean = sum([row], |[x]| x) / row.len() as f32;
        let variance = sum([row], |[x]| (x - mean) * (x - mean)) / row.len() as f32;
        (mean, (variance + self.epsilon).sqrt().recip())
    }
}

impl Kernel<3> for Norm {
    #[inline(always)]
    fn forward(&self, [rows, gamma, beta]: [&[f32]; 3], output: &mut [f32]) {
        let (width, beta) = (gamma.len(), &beta[..gamma.len()]);
        for (output, row) in output.chunks_exact_mut(width).zip(rows.chunks_exact(width)) {
            let (mean, scale) = self.moments(row);
            for at in 0..width {
                output[at] = (row[at] - mean) * scale * gamma[at] + beta[at];
            }
        }
    }

    #[inline(always)]
    fn backward(&self, [rows, gamma, _]: [&[f32]; 3], _: &[f32], upstream: &[f32], gradients: [&mut [f32]; 3]) {
        let (width, [of_rows, of_gamma, of_beta]) = (gamma.len(), gradients);
        let (of_gamma, of_beta) = (&mut of_gamma[..width], &mut of_beta[..width]);
        let rows = rows.chunks_exact(width).zip(upstream.chunks_exact(width));
        for (of_row, (row, upstream)) in of_rows.chunks_exact_mut(width).zip(rows) {
            let (mean, scale) = self.moments(row);
            let shift = sum([upstream, gamma], |[upstream, gamma]| upstream * gamma) / width as f32;
            let tilt = sum([upstream, gamma, row], |[upstream, gamma, x]| upstream * gamma * (x - mean));
            let tilt = tilt * scale / width as f32;
            for at in 0..width {
                let standard = (row[at] - mean) * scale;
                of_row[at] = scale * (upstream[at] * gamma[at] - shift - standard * tilt);
                of_gamma[at] += upstream[at] * standard;
                of_beta[at] += upstream[at];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use burn::module::Param;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::tensors::{assert_close, tensor, values};

    /// The output, and the gradients of the input, gamma and beta under a random loss.
    fn results(width: usize, size: f32, layer: fn(&LayerNorm, Tensor<3>) -> Tensor<3>) -> Vec<Vec<f32>> {
        let (mut rng, device) = (rand_chacha::ChaCha8Rng::seed_from_u64(0), Device::flex().autodiff());
        let mut random = |count| Vec::from_iter((0..count).map(|_| rng.random_range(-size..size)));
        let [input, weights] = [(); 2].map(|_| tensor(random(15 * width), [3, 5, width], &device).require_grad());
        let [gamma, beta] = [(); 2].map(|_| Param::from_tensor(tensor(random(width), [width], &device)));
        let mut norm = LayerNormConfig::new(width).init(&device);
        (norm.gamma, norm.beta) = (gamma.clone(), Some(beta.clone()));
        // Swapped axes give the kernels tensors that are not laid out in order.
        let output = layer(&norm, input.clone().swap_dims(0, 1)).swap_dims(0, 1);
        let gradients = (output.clone() * weights).sum().backward();
        let of_norm = [gamma, beta].into_iter().filter_map(|param| param.val().grad(&gradients)).map(values);
        [output, input.grad(&gradients).unwrap()].map(values).into_iter().chain(of_norm).collect()
    }

    #[test]
    fn each_kernel_gives_the_values_and_gradients_of_burns_own() {
        type Layer = fn(&LayerNorm, Tensor<3>) -> Tensor<3>;
        let cases: [(&str, Layer, Layer); 3] = [
            ("gelu", |_, rows| gelu(rows), |_, rows| activation::gelu(rows)),
            ("softmax", |_, rows| softmax(rows), |_, rows| activation::softmax(rows, 2)),
            ("layer norm", layer_norm, |norm, rows| norm.forward(rows)),
        ];
        for (name, fast, plain) in cases {
            for (width, size) in [(8, 0.5), (37, 4.0), (128, 100.0)] {
                let (found, expected) = (results(width, size, fast), results(width, size, plain));
                assert_eq!(found.len(), expected.len(), "{name}");
                found.iter().zip(&expected).for_each(|(found, expected)| assert_close(found, expected, 1e-5, name));
            }
        }
    }

    #[test]
    fn what_is_not_a_number_stays_so() {
        let row = || tensor(vec![0.0, f32::NAN], [1, 1, 2], &Device::flex());
        assert!(values(gelu(row()))[1].is_nan() && values(softmax(row()))[0].is_nan());
    }
}
