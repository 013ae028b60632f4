//! The channels of a generic pipeline whose config declares none.

use std::path::PathBuf;

use anyhow::Result;
use driftline_input::{Discovery, TableOptions};
use driftline_pipelines::generic::{self, Declared, Generic};

use crate::config::Config;
use crate::failure::usage;

/// Declares the files' numeric columns as its channels, and says which those are.
pub fn declare(config: &mut Config, pipeline: &str, files: &[PathBuf], options: &TableOptions) -> Result<()> {
    let is_generic = config.kind_of(pipeline) == generic::NAME;
    match config.pipelines.get_mut(pipeline).filter(|pipeline| is_generic && pipeline.channels.is_empty()) {
        Some(pipeline) => {
            let discovery = Discovery::of(files, options)?;
            let description = discovery.describe();
            pipeline.channels = Declared::all(discovery.channels);
            Generic::new(&pipeline.channels)
                .map_err(|problem| usage(problem, "choose columns with --channel or --ignore"))?;
            eprintln!("{description}");
            Ok(())
        }
        None if options.chooses_channels() => {
            Err(usage("this pipeline's channels are fixed", "leave out --channel and --ignore"))
        }
        None => Ok(()),
    }
}
