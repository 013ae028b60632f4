//! AdamW on a schedule, for any network and any loss.

use std::f64::consts::PI;

use anyhow::ensure;
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::AdamWConfig;
use burn::prelude::*;

use crate::gradients::Gradients;
use crate::progress::Progress;

/// The share of the steps over which the learning rate rises to its peak.
const WARM_UP: f64 = 0.05;
const WEIGHT_DECAY: f32 = 0.01;
const LARGEST_GRADIENT_NORM: f32 = 1.0;

/// Takes so many steps, each down the gradients of a batch from `draw`. The result is on the CPU, and tracks none.
pub fn minimise<Network: Module, Batch: Send>(
    task: &'static str,
    mut network: Network,
    (steps, peak_learning_rate): (usize, f64),
    mut draw: impl FnMut() -> Batch + Send,
    mut gradients: impl FnMut(&Network, Batch) -> anyhow::Result<Gradients> + Send,
) -> anyhow::Result<Network> {
    let clipping = Some(GradientClippingConfig::Norm(LARGEST_GRADIENT_NORM));
    let mut optimiser = AdamWConfig::new().with_weight_decay(WEIGHT_DECAY).with_grad_clipping(clipping).init();
    let mut progress = Progress::new(task, steps);
    // On one of the pool's own threads, which then takes a share of each step instead of sleeping through it.
    rayon::scope(|_| {
        let (mut batch, mut recent_loss) = (draw(), 0.0);
        for step in 0..steps {
            let Gradients { loss, of_parameters } = gradients(&network, batch)?;
            ensure!(loss.is_finite(), "training diverged at step {step}\n  help: try another --seed");
            let rate = learning_rate(peak_learning_rate, step, steps);
            (network, batch) = rayon::join(|| optimiser.step(rate, network, of_parameters), &mut draw);

            recent_loss += (loss - recent_loss) / (step + 1).min(100) as f32;
            progress.advance(format!("loss {recent_loss:.3}"));
        }
        Ok(network.valid().to_device(&Device::flex()))
    })
}

/// A linear rise under a cosine fall.
fn learning_rate(peak: f64, step: usize, steps: usize) -> f64 {
    let done = (step as f64 + 0.5) / steps as f64;
    peak * (done / WARM_UP).min(1.0) * (1.0 + (PI * done).cos()) / 2.0
}
