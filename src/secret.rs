//! A password, token or key in a config file: the text itself, `{ file = "PATH" }` or `{ env = "NAME" }`.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;

use crate::failure::usage;

/// Well above a chain of certificates, which is the longest thing kept this way.
const MOST_BYTES: u64 = 1 << 20;

/// Only `reveal` gives the text, so it cannot reach a log or a stored file by accident.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct Secret(Source);

/// Untagged, so the error for a value of the wrong type does not repeat the value.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = r#"expected a string, { file = "PATH" } or { env = "NAME" }"#)]
enum Source {
    Text(String),
    File { file: PathBuf },
    Env { env: String },
}

impl Secret {
    /// Reads it afresh each time, so a file that was replaced gives the new text.
    pub fn reveal(&self) -> Result<String> {
        match &self.0 {
            Source::Text(text) => Ok(text.clone()),
            Source::File { file } => read(file).map_err(|problem| {
                let remedy = "put the secret alone in that file, and let this user read it";
                usage(format!("the secret in {}: {problem}", file.display()), remedy)
            }),
            // The error of `var` is left out, since it may hold the value.
            Source::Env { env } => std::env::var(env).ok().filter(|text| !text.is_empty()).ok_or_else(|| {
                usage(format!("the environment variable {env} is unset, empty or not text"), "set it to the secret")
            }),
        }
    }

    /// Makes a relative `file` relative to `folder`, which holds the config file.
    pub fn resolve_path(&mut self, folder: &Path) {
        if let Source::File { file } = &mut self.0 {
            *file = folder.join(&file);
        }
    }
}

fn read(path: &Path) -> std::io::Result<String> {
    let file = std::fs::File::open(path)?.take(MOST_BYTES + 1);
    let text = std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(file))?;
    if text.len() as u64 > MOST_BYTES {
        return Err(std::io::Error::other("the file is over 1 MiB"));
    }
    match text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text) {
        "" => Err(std::io::Error::other("the file is empty")),
        secret => Ok(secret.to_owned()),
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(Source::Text(text.to_owned()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn parse(value: &str) -> Result<Secret, String> {
        let parsed = toml::from_str::<BTreeMap<String, Secret>>(&format!("key = {value}"));
        parsed.map(|table| table["key"].clone()).map_err(|error| error.message().to_owned())
    }

    #[test]
    fn each_source_gives_its_text_or_says_what_is_wrong() {
        let folder = tempfile::tempdir().unwrap();
        let long = "x".repeat(2 << 20);
        for (name, text) in [("unix", "a b \n"), ("dos", "\u{feff}a b \r\n"), ("empty", "\n"), ("long", &long)] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let cases = [
            (r#""a b ""#, Ok("a b ")),
            (r#"{ file = "unix" }"#, Ok("a b ")),
            (r#"{ file = "dos" }"#, Ok("a b ")),
            (r#"{ env = "CARGO_PKG_NAME" }"#, Ok("driftline")),
            (r#"{ file = "empty" }"#, Err("is empty")),
            (r#"{ file = "long" }"#, Err("over 1 MiB")),
            (r#"{ file = "absent" }"#, Err("absent")),
            (r#"{ env = "DRIFTLINE_NEVER_SET" }"#, Err("DRIFTLINE_NEVER_SET is unset")),
        ];
        for (value, expected) in cases {
            let mut secret = parse(value).unwrap();
            secret.resolve_path(folder.path());
            match expected {
                Ok(text) => assert_eq!(secret.reveal().unwrap(), text, "{value}"),
                Err(words) => assert!(secret.reveal().unwrap_err().to_string().contains(words), "{value}"),
            }
        }
    }

    #[test]
    fn neither_debug_nor_a_parse_error_shows_the_text() {
        assert!(!format!("{:?}", Secret::from("73519")).contains("73519"));
        for value in ["73519", r#"["73519"]"#, r#"{ text = "73519" }"#, r#"{ file = "73519", env = "B" }"#] {
            let error = parse(value).unwrap_err();
            assert!(error.contains("expected a string") && !error.contains("73519"), "{value}: {error}");
        }
    }
}
