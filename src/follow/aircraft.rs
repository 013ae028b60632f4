//! Lists of the aircraft in view, and readsb, which serves one.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use driftline_input::{Item, TableOptions, read_document};
use driftline_operators::time::HOUR;
use reqwest::Url;
use reqwest::blocking::Client;

use super::intake::Intake;
use super::{Source, web};

/// Takes each aircraft's report, unless an earlier list had it.
pub fn take_list(intake: &mut Intake, name: &str, list: &[u8]) -> Result<()> {
    read_document(name, list, intake.channels, &TableOptions::default(), |_, _, item| match item {
        Item::Row(row) => intake.take_if_new(row.stream, row.time, row.values),
        Item::BadRow(problem) => {
            intake.leave_out(format_args!("an aircraft: {problem}"));
            Ok(())
        }
        Item::Message => bail!("it is not a list of aircraft"),
    })
    // That the answer cannot be read is not the user's mistake, and the next may be whole.
    .map_err(|problem| anyhow::anyhow!("{problem:#}"))?;
    intake.forget(HOUR);
    Ok(())
}

pub enum Location {
    File(PathBuf),
    Web(Client, Url),
}

pub struct Readsb {
    pub location: Location,
    pub interval: Duration,
}

impl Source for Readsb {
    fn interval(&self) -> Duration {
        self.interval
    }

    fn poll(&mut self, intake: &mut Intake) -> Result<()> {
        let list = match &self.location {
            Location::File(path) => web::read_bounded(File::open(path).with_context(|| path.display().to_string())?)?,
            Location::Web(client, url) => web::fetch(client.get(url.clone()))?.success()?,
        };
        take_list(intake, "aircraft.json", &list)
    }
}
