//! The encoder's input. It has a fixed number of lanes, so that one encoder serves any list of channels.
//!
//! Channel `i`, in order of name, goes to lane `i % LANES`. Channels that share a lane are summed.

use driftline_operators::domain::Channel;
use serde::{Deserialize, Serialize};

const LANES: usize = 8;
/// The readings over which a channel's mean and deviation are taken. A slow drift must outrun them to be seen.
const MEMORY: u32 = 20_000;
/// In standard deviations: the most that one reading can teach.
const CLIP: f64 = 6.0;

/// Each lane is named after its channels, so that a model trained on these is refused for others.
pub fn features(channels: &[Channel]) -> Vec<Channel> {
    let lane = |lane: usize| {
        let names: Vec<_> = channels.iter().skip(lane).step_by(LANES).map(|channel| channel.name).collect();
        let name = if names.is_empty() { "unused" } else { names.join(" + ").leak() };
        Channel { name, unit: "asinh of standard deviations", required: true }
    };
    (0..LANES).map(lane).chain([Channel { name: "observed", unit: "1", required: true }]).collect()
}

/// One step, from each channel's distance from its mean. NaN is a channel that has none.
pub fn step(distances: &[f64]) -> [f32; LANES + 1] {
    let mut step = [0.0; LANES + 1];
    for lane in 0..LANES {
        let present = distances.iter().skip(lane).step_by(LANES).filter(|distance| !distance.is_nan());
        let (sum, count) = present.fold((0.0, 0.0_f64), |(sum, count), distance| (sum + distance, count + 1.0));
        if count > 0.0 {
            (step[lane], step[LANES]) = ((sum / count.sqrt()).clamp(-30.0, 30.0).asinh() as f32, 1.0);
        }
    }
    step
}

/// A channel's long-run mean and deviation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scale {
    count: u32,
    mean: f64,
    variance: f64,
}

impl Scale {
    /// Learns a value, and gives its distance from the mean in standard deviations.
    pub fn push(&mut self, value: f64, is_trusted: bool) -> f64 {
        self.count = (self.count + 1).min(MEMORY);
        let (weight, mut offset) = (1.0 / f64::from(self.count), value - self.mean);
        let (distance, deviation) = (offset, self.variance.sqrt());
        if !is_trusted && deviation > 0.0 {
            offset = offset.clamp(-CLIP * deviation, CLIP * deviation);
        }
        self.mean += weight * offset;
        self.variance = (1.0 - weight) * (self.variance + weight * offset * offset);
        if self.variance > 0.0 { (distance / self.variance.sqrt()).clamp(-1e3, 1e3) } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_running_scale_is_the_plain_one() {
        let values: Vec<f64> = (0..500).map(|index| 1e6 + f64::from(index * index % 37)).collect();
        let mut scale = Scale::default();
        values.iter().for_each(|value| _ = scale.push(*value, true));
        let mean = values.iter().sum::<f64>() / 500.0;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 500.0;
        assert!((scale.mean - mean).abs() < 1e-6 && (scale.variance / variance - 1.0).abs() < 1e-6);
    }

    #[test]
    fn channels_past_the_eighth_share_a_lane() {
        let mut distances = [f64::NAN; 10];
        assert_eq!(step(&distances), [0.0; 9]);
        (distances[1], distances[9]) = (1.0, 1.0);
        assert_eq!(step(&distances), [0.0, 2_f64.sqrt().asinh() as f32, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
    }
}
