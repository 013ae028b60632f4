//! The domains that driftline knows: one folder each.

pub mod battery;
mod check;
pub mod flight;
pub mod generic;
mod quantile;
pub mod reference;
pub mod route;
pub mod tide;

use std::sync::Arc;

use driftline_operators::domain::Domain;

/// A model's manifest, codebook and ONNX file.
pub type ModelFiles = [&'static [u8]; 3];

macro_rules! model_in {
    ($folder:literal) => {
        [
            include_bytes!(concat!($folder, "/model/manifest.json")),
            include_bytes!(concat!($folder, "/model/codebook.json")),
            include_bytes!(concat!($folder, "/model/encoder.onnx")),
        ]
    };
}

/// A domain, and the model that is shipped for it.
pub struct Kind {
    pub name: &'static str,
    pub domain: fn() -> Arc<dyn Domain>,
    pub model: &'static ModelFiles,
}

static TIDE_MODEL: ModelFiles = model_in!("tide");
static BATTERY_MODEL: ModelFiles = model_in!("battery");
static FLIGHT_MODEL: ModelFiles = model_in!("flight");
static GENERIC_MODEL: ModelFiles = model_in!("generic");

pub static KINDS: &[Kind] = &[
    Kind { name: "tide", domain: || Arc::new(tide::Tide), model: &TIDE_MODEL },
    Kind { name: "battery", domain: || Arc::new(battery::Battery), model: &BATTERY_MODEL },
    Kind { name: "flight", domain: || Arc::new(flight::Flight), model: &FLIGHT_MODEL },
    Kind { name: generic::NAME, domain: || Arc::new(generic::Generic::default()), model: &GENERIC_MODEL },
    Kind { name: "reference", domain: || Arc::new(reference::Reference), model: &TIDE_MODEL },
];

/// Any channels that follow the name, as in [`generic::Generic::kind`], are passed over.
pub fn kind(name: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| name.split('[').next() == Some(kind.name))
}

/// The domain of a pipeline of this kind, with the channels that follow its name.
pub fn domain(name: &str) -> Result<Arc<dyn Domain>, String> {
    match name.strip_prefix(generic::NAME).filter(|channels| channels.starts_with('[')) {
        Some(channels) => Ok(Arc::new(generic::Generic::parse(channels)?)),
        None => kind(name).map(|kind| (kind.domain)()).ok_or_else(|| format!("no kind is named {name:?}")),
    }
}
