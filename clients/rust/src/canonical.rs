//! The RFC 8785 canonical form of a parsed document.

use crate::json::{Document, Index, Kind, ROOT, Tape, utf16_rank};
use crate::{FormatError, malformed};

/// The RFC 8785 form of any JSON text. Repeated keys and integers past 2^53 are refused.
pub fn canonicalize(json: &[u8]) -> Result<Vec<u8>, FormatError> {
    let mut writer = Writer::default();
    writer.write(Tape::default().parse(json)?, &[])?;
    Ok(writer.bytes)
}

#[derive(Debug, Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    /// The sorted keys of every object that is being written, outermost first, each after its lead.
    keys: Vec<(u32, Index)>,
}

impl Writer {
    /// Leaves out the top-level members named in `omitted`.
    pub(crate) fn write(&mut self, document: Document, omitted: &[&str]) -> Result<&[u8], FormatError> {
        self.bytes.clear();
        self.keys.clear();
        self.value(document, ROOT, omitted)?;
        Ok(&self.bytes)
    }

    fn value(&mut self, document: Document, index: Index, omitted: &[&str]) -> Result<(), FormatError> {
        match document.kind(index) {
            Kind::Null | Kind::Boolean => self.bytes.extend_from_slice(document.text(index).as_bytes()),
            Kind::Number => self.number(document, index)?,
            Kind::Text | Kind::EscapedText => self.string(document, index),
            Kind::Object => self.object(document, index, omitted)?,
            Kind::Array => {
                self.bytes.push(b'[');
                for element in document.elements(index) {
                    self.value(document, element, &[])?;
                    self.bytes.push(b',');
                }
                self.close(b']');
            }
        }
        Ok(())
    }

    fn object(&mut self, document: Document, index: Index, omitted: &[&str]) -> Result<(), FormatError> {
        let first = self.keys.len();
        self.keys.extend(document.keys(index).map(|key| (document.lead(key), key)));
        let ranks = |key: Index| document.bytes(key).iter().copied().map(utf16_rank);
        let order = |a: &(u32, Index), b: &(u32, Index)| a.0.cmp(&b.0).then_with(|| ranks(a.1).cmp(ranks(b.1)));
        self.keys[first..].sort_unstable_by(order);
        self.bytes.push(b'{');
        for position in first..self.keys.len() {
            let (_, key) = self.keys[position];
            if position > first && order(&self.keys[position - 1], &self.keys[position]).is_eq() {
                return malformed(format!("the key \"{:.64}\" appears twice in one object", document.text(key)));
            }
            if !omitted.iter().any(|name| document.is(key, name)) {
                self.string(document, key);
                self.bytes.push(b':');
                self.value(document, key + 1, &[])?;
                self.bytes.push(b',');
            }
        }
        self.keys.truncate(first);
        self.close(b'}');
        Ok(())
    }

    fn close(&mut self, bracket: u8) {
        self.bytes.pop_if(|last| *last == b',');
        self.bytes.push(bracket);
    }

    fn string(&mut self, document: Document, index: Index) {
        if document.kind(index) == Kind::Text {
            self.bytes.push(b'"');
            self.bytes.extend_from_slice(document.bytes(index));
            self.bytes.push(b'"');
        } else {
            // serde_json escapes exactly the characters that the RFC does, in the same way.
            serde_json::to_writer(&mut self.bytes, document.text(index)).expect("writing to memory");
        }
    }

    fn number(&mut self, document: Document, index: Index) -> Result<(), FormatError> {
        let text = document.text(index);
        if is_canonical_decimal(text) {
            self.bytes.extend_from_slice(text.as_bytes());
            return Ok(());
        }
        let Some(number) = document.number(index).filter(|number| number.is_finite()) else {
            return malformed(format!("the number {text:.32} is too large for a double"));
        };
        self.bytes.extend_from_slice(ryu_js::Buffer::new().format_finite(number).as_bytes());
        Ok(())
    }
}

/// Up to 15 digits survive a round trip through a double, so most readings can be copied as they were written.
fn is_canonical_decimal(number: &str) -> bool {
    let magnitude = number.strip_prefix('-').unwrap_or(number).as_bytes();
    let has_spare_zero = magnitude.ends_with(b"0") && magnitude.contains(&b'.');
    magnitude.len() <= 15
        && !has_spare_zero
        && !magnitude.iter().any(|byte| matches!(byte, b'e' | b'E'))
        && !magnitude.starts_with(b"0.000000")
        && number != "-0"
}
