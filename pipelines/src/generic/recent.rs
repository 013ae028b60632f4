//! A stream's latest readings, each beside the level that was expected. They are kept only for the dashboard.

use std::collections::VecDeque;

use driftline_operators::domain::Channel;
use driftline_operators::keep;
use driftline_operators::look::Plot;
use driftline_operators::look::trace::STEPS_TRACED;
use driftline_operators::time::Time;
use serde::{Deserialize, Serialize};

/// A wide table keeps fewer readings, down to the second of these.
const MOST_VALUES: usize = 1024;
const FEWEST_READINGS: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recent {
    #[serde(with = "driftline_operators::stored::rows")]
    times: VecDeque<Time>,
    /// For each time, a pair for each channel: observed, and expected.
    #[serde(with = "driftline_operators::stored::rows")]
    values: VecDeque<[f32; 2]>,
}

impl Recent {
    pub fn push(&mut self, time: Time, row: impl ExactSizeIterator<Item = (f64, Option<f64>)>) {
        let readings = (MOST_VALUES / row.len()).clamp(FEWEST_READINGS, STEPS_TRACED);
        keep(&mut self.times, time, readings);
        self.values.drain(..self.values.len() - (self.times.len() - 1) * row.len());
        self.values.extend(row.map(|(observed, expected)| [observed as f32, expected.unwrap_or(f64::NAN) as f32]));
    }

    pub fn plots(&self, channels: &[Channel]) -> Vec<Plot> {
        let plot = |(number, channel): (usize, &Channel)| {
            let points = self.times.iter().zip(self.values.iter().skip(number).step_by(channels.len()));
            Plot::new(*channel, points.map(|(time, &[observed, expected])| (*time, observed.into(), expected.into())))
        };
        channels.iter().enumerate().map(plot).collect()
    }
}
