//! Follows a mapping through JSON, which has no schema to compile.

use driftline_client::FormatError;
use driftline_client::json::{Document, Index, Kind, ROOT};

use super::malformed;
use super::mapping::{Node, Target};
use super::rows::{Rows, Scalar};

pub fn read(document: Document, rows: &mut Rows) -> Result<(), FormatError> {
    let layout = rows.layout;
    let mut walk = Walk { document, rows, met_readings: false, met_channel: false };
    walk.follow(ROOT, &layout.tree)?;
    // Without a schema, only this shows a misspelt path.
    match &layout.mapping.readings {
        Some(path) if !walk.met_readings => malformed(format!("it has no array `{path}`")),
        Some(_) if walk.rows.count() == 0 => Ok(()),
        _ if walk.met_channel => Ok(()),
        _ => {
            let paths = Vec::from_iter(layout.columns.iter().map(|column| column.source.field.to_string()));
            malformed(format!("no reading has any of these fields: {}", paths.join(", ")))
        }
    }
}

struct Walk<'a, 'b> {
    document: Document<'a>,
    rows: &'a mut Rows<'b>,
    met_readings: bool,
    met_channel: bool,
}

impl Walk<'_, '_> {
    fn follow(&mut self, value: Index, node: &Node) -> Result<(), FormatError> {
        let document = self.document;
        match (node, document.kind(value)) {
            (&Node::Leaf(target), kind) => {
                self.met_channel |= matches!(target, Target::Column(_));
                match kind {
                    Kind::Null => {}
                    Kind::Boolean => self.rows.put(target, Scalar::Flag(document.text(value) == "true"))?,
                    Kind::Array | Kind::Object => self.rows.refuse(target, "is not a single value")?,
                    _ => self.rows.put(target, Scalar::Text(document.text(value)))?,
                }
            }
            (Node::Readings(reading), Kind::Array) => {
                self.met_readings = true;
                for element in document.elements(value) {
                    self.rows.begin()?;
                    self.follow(element, reading)?;
                    self.rows.end()?;
                }
            }
            (Node::Fields(fields), Kind::Object) => {
                for (name, node) in fields {
                    let mut keys = document.keys(value).filter(|key| document.is(*key, name));
                    match (keys.next(), keys.next()) {
                        (None, _) => {}
                        (Some(key), None) => self.follow(key + 1, node)?,
                        // Parsers differ on which one counts.
                        _ => return malformed(format!("the key {name:?} appears twice in one object")),
                    }
                }
            }
            (Node::Fields(fields), Kind::Array) => {
                for (name, node) in fields {
                    if let Some(element) = name.parse().ok().and_then(|index| document.elements(value).nth(index)) {
                        self.follow(element, node)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
