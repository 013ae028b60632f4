//! A corpus from the user's own tables.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use driftline_client::Readings;
use driftline_input::{Files, Item, TableOptions, usage};
use driftline_operators::domain::{Domain, Steps};

use crate::sampler::SHORTEST_SERIES;

/// The starting baseline is measured on held-out series, and wants about 150 windows of one.
const SHORTEST_HELD_OUT: usize = 2 * SHORTEST_SERIES;

pub struct Split {
    pub training: Vec<Steps>,
    pub held_out: Vec<Steps>,
}

/// Each stream of the files, through the domain's front end. Rows may come in any order.
pub fn read(paths: &[PathBuf], options: &TableOptions, domain: &dyn Domain) -> anyhow::Result<Vec<Steps>> {
    let (mut streams, mut bad_rows) = (BTreeMap::<Arc<str>, Readings>::new(), 0);
    let channels = domain.profile().channels;
    let assumptions = Files { paths, channels, options }.read(|_, _, item| {
        match item {
            Item::Row(row) => streams.entry(row.stream.clone()).or_default().push(row.time, row.values),
            Item::BadRow(_) => bad_rows += 1,
            Item::Message => return Err(usage("it holds messages, and training reads tables", "give it CSV files")),
        }
        Ok(())
    })?;
    assumptions.iter().for_each(|assumption| eprintln!("note: {assumption}"));
    if bad_rows > 0 {
        eprintln!("note: {bad_rows} rows cannot be read; `driftline replay` says why");
    }

    let mut series = Vec::new();
    for (stream, Readings { times, values }) in streams {
        let mut rows: Vec<_> = times.into_iter().zip(values.chunks(channels.len())).collect();
        rows.sort_by_key(|(time, _)| *time);
        rows.dedup_by_key(|(time, _)| *time);
        let (mut front_end, mut steps) = (domain.front_end(), Steps::default());
        rows.into_iter().for_each(|(time, values)| _ = front_end.push(time, values, &mut steps));
        if steps.len() >= SHORTEST_SERIES {
            series.push(steps);
        } else {
            eprintln!("note: stream {stream} is left out: it gives {} steps of {SHORTEST_SERIES}", steps.len());
        }
    }
    Ok(series)
}

/// How a manifest names these files.
pub fn source(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().filter_map(|path| path.file_name()).map(|name| name.to_string_lossy()).collect();
    format!("the files {}", names.join(", "))
}

/// Holds out every fourth stream that is long enough or, where there are few, the last quarter of each.
pub fn split(series: Vec<Steps>) -> anyhow::Result<Split> {
    let mut split = Split { training: Vec::new(), held_out: Vec::new() };
    let has_many = series.iter().filter(|steps| steps.len() >= SHORTEST_HELD_OUT).count() >= 4;
    let mut long_ones = 0;
    for mut steps in series {
        let is_long = steps.len() >= SHORTEST_HELD_OUT;
        long_ones += usize::from(is_long);
        if has_many && is_long && long_ones % 4 == 0 {
            split.held_out.push(steps);
            continue;
        }
        if !has_many && steps.len() >= SHORTEST_SERIES + SHORTEST_HELD_OUT {
            let (width, kept) =
                (steps.features.len() / steps.len(), steps.len() - SHORTEST_HELD_OUT.max(steps.len() / 4));
            let (features, quality) = (steps.features.split_off(kept * width), steps.quality.split_off(kept));
            split.held_out.push(Steps { features, quality });
        }
        split.training.push(steps);
    }
    if split.held_out.is_empty() {
        let wanted = SHORTEST_SERIES + SHORTEST_HELD_OUT;
        let remedy = format!("give one stream of {wanted} encoder steps, or four of {SHORTEST_HELD_OUT}");
        return Err(usage("the files hold too little to train on and to test on", remedy));
    }
    Ok(split)
}

#[cfg(test)]
mod tests {
    use driftline_operators::domain::Quality;

    use super::*;

    #[test]
    fn holds_out_whole_streams_if_there_are_many_and_their_ends_if_not() {
        let lengths = |lengths: &[usize]| {
            let series =
                |&length: &usize| Steps { features: vec![0.0; 3 * length], quality: vec![Quality::Observed; length] };
            let Split { training, held_out } = split(lengths.iter().map(series).collect()).ok()?;
            Some([training, held_out].map(|part| part.iter().map(|steps| steps.features.len() / 3).collect::<Vec<_>>()))
        };
        assert_eq!(lengths(&[40_000, 2000]), Some([vec![30_000, 2000], vec![10_000]]));
        assert_eq!(lengths(&[8001, 2000, 8002, 8003, 8004]), Some([vec![8001, 2000, 8002, 8003], vec![8004]]));
        assert_eq!(lengths(&[5000, 5000]), None);
    }
}
