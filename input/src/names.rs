//! Checks the names of a table's streams, and notices two that may be one, typed twice.

use driftline_client::check_name;
use foldhash::{HashMap, HashSet};
use icu_normalizer::DecomposingNormalizerBorrowed;

const MOST_REMEMBERED: usize = 100_000;

#[derive(Default)]
pub struct Names {
    /// Looking a name up takes no longer than checking it again.
    checked: HashSet<Box<str>>,
    by_plain_form: HashMap<String, Box<str>>,
    is_forgetful: bool,
    pub assumption: Option<String>,
}

impl Names {
    /// For names that no person typed.
    pub fn unremembered() -> Self {
        Self { is_forgetful: true, ..Self::default() }
    }

    pub fn check(&mut self, name: &str) -> Result<(), String> {
        if self.checked.contains(name) {
            return Ok(());
        }
        if name.contains(char::REPLACEMENT_CHARACTER) {
            return Err("the stream's name is not UTF-8; save the file as UTF-8".into());
        }
        check_name("stream", name).map_err(|error| error.to_string())?;
        if !self.is_forgetful && self.checked.len() < MOST_REMEMBERED {
            self.checked.insert(name.into());
            let plain = DecomposingNormalizerBorrowed::new_nfkd().normalize(name);
            if let Some(other) = self.by_plain_form.insert(plain.trim_end_matches('.').to_lowercase(), name.into()) {
                self.assumption.get_or_insert_with(|| format!("{other:?} and {name:?} are two streams"));
            }
        }
        Ok(())
    }
}
