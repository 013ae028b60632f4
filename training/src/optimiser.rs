//! AdamW on a schedule, for any network and any loss.

use std::f64::consts::PI;

use anyhow::ensure;
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::{AdamWConfig, GradientsParams};
use burn::prelude::*;

use crate::progress::Progress;

/// The share of the steps over which the learning rate rises to its peak.
const WARM_UP: f64 = 0.05;
const WEIGHT_DECAY: f32 = 0.01;
const LARGEST_GRADIENT_NORM: f32 = 1.0;

/// Takes so many steps down `loss`, which is given the step's number. The result tracks no gradients.
pub fn minimise<Network: Module>(
    task: &'static str,
    mut network: Network,
    (steps, peak_learning_rate): (usize, f64),
    mut loss: impl FnMut(&Network, usize) -> anyhow::Result<Tensor<1>>,
) -> anyhow::Result<Network> {
    let clipping = Some(GradientClippingConfig::Norm(LARGEST_GRADIENT_NORM));
    let mut optimiser = AdamWConfig::new().with_weight_decay(WEIGHT_DECAY).with_grad_clipping(clipping).init();
    let mut progress = Progress::new(task, steps);
    let mut recent_loss = 0.0;
    for step in 0..steps {
        let loss = loss(&network, step)?;
        let value: f32 = loss.clone().into_scalar();
        ensure!(value.is_finite(), "training diverged at step {step}\n  help: try another --seed");
        let gradients = GradientsParams::from_grads(loss.backward(), &network);
        network = optimiser.step(learning_rate(peak_learning_rate, step, steps), network, gradients);

        recent_loss += (value - recent_loss) / (step + 1).min(100) as f32;
        progress.advance(format!("loss {recent_loss:.3}"));
    }
    Ok(network.valid())
}

/// A linear rise under a cosine fall.
fn learning_rate(peak: f64, step: usize, steps: usize) -> f64 {
    let done = (step as f64 + 0.5) / steps as f64;
    peak * (done / WARM_UP).min(1.0) * (1.0 + (PI * done).cos()) / 2.0
}
