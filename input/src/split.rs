//! Cuts a line into cells.

use std::ops::Range;

use serde_json::value::RawValue;

use crate::cells::{may_have_thousands_point, number};

pub const SEPARATORS: [u8; 4] = *b",;\t|";
/// As a separator, it stands for any run of white space.
pub const SPACES: u8 = b' ';

/// The cells of the last line, trimmed and without their quotes.
pub struct Cells {
    separator: u8,
    /// It takes far longer to make than a line does to read.
    unquoter: csv_core::Reader,
    unquoted: Vec<u8>,
    text: String,
    spans: Vec<Range<usize>>,
    pub decimal_comma: bool,
    decimals: Decimals,
}

/// What the numbers so far have shown, in a table that may have decimal commas.
#[derive(PartialEq)]
enum Decimals {
    Unknown,
    /// Every point has been like that in this number.
    InDoubt(String),
    Point,
    Comma,
}

impl Cells {
    pub fn new(separator: u8) -> Self {
        let unquoter = csv_core::ReaderBuilder::new().delimiter(separator).build();
        Self {
            separator,
            unquoter,
            unquoted: Vec::new(),
            text: String::new(),
            spans: Vec::new(),
            decimal_comma: separator == b';',
            decimals: Decimals::Unknown,
        }
    }

    pub fn separator(&self) -> u8 {
        self.separator
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
    }

    pub fn push(&mut self, cell: &str) {
        self.spans.push(self.text.len()..self.text.len() + cell.len());
        self.text.push_str(cell);
    }

    /// A string goes without its quotes, and null is empty.
    pub fn push_json(&mut self, value: Option<&RawValue>) {
        let json = value.map(RawValue::get).filter(|json| *json != "null").unwrap_or_default();
        match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(text) if !text.contains('\\') => self.push(text.trim()),
            Some(text) => self.push(serde_json::from_str::<String>(json).as_deref().unwrap_or(text).trim()),
            None => self.push(json),
        }
    }

    pub fn split(&mut self, line: &[u8]) {
        self.clear();
        if self.separator == SPACES {
            return String::from_utf8_lossy(line).split_ascii_whitespace().for_each(|cell| self.push(cell));
        }
        if memchr::memchr(b'"', line).is_some() {
            return self.split_quoted(line);
        }
        append(&mut self.text, line);
        let (mut start, separator) = (0, self.separator);
        for cell in self.text.as_bytes().split(|byte| *byte == separator) {
            self.spans.push(narrowed(&self.text, start..start + cell.len(), char::is_whitespace));
            start += cell.len() + 1;
        }
    }

    fn split_quoted(&mut self, mut rest: &[u8]) {
        self.unquoter.reset();
        self.unquoted.resize(rest.len(), 0);
        let mut length = 0;
        loop {
            let (result, read, written) = self.unquoter.read_field(rest, &mut self.unquoted[length..]);
            (rest, length) = (&rest[read..], length + written);
            match result {
                csv_core::ReadFieldResult::InputEmpty => {}
                csv_core::ReadFieldResult::Field { .. } => {
                    let start = self.text.len();
                    append(&mut self.text, &self.unquoted[..std::mem::take(&mut length)]);
                    let cell = narrowed(&self.text, start..self.text.len(), char::is_whitespace);
                    // A space after the separator hides the opening quote from the parser.
                    self.spans.push(narrowed(&self.text, cell, |letter| letter == '"'));
                }
                _ => return,
            }
        }
    }

    /// Empty past the end of the line.
    pub fn get(&self, column: usize) -> &str {
        self.spans.get(column).map_or("", |span| &self.text[span.clone()])
    }

    /// Call it for each row, before `number`.
    pub fn learn_decimals(&mut self) {
        if !self.decimal_comma || self.decimals == Decimals::Comma {
            return;
        }
        let has_comma = |cell: &str| cell.rfind(',') > cell.rfind('.') && number(cell, true).is_ok();
        if self.text.contains(',') && self.iter().any(has_comma) {
            self.decimals = Decimals::Comma;
        } else if self.decimals != Decimals::Point {
            let pointed = || self.iter().filter(|cell| cell.contains('.') && cell.parse::<f64>().is_ok());
            if pointed().any(|cell| !may_have_thousands_point(cell)) {
                self.decimals = Decimals::Point;
            } else if self.decimals == Decimals::Unknown {
                let first = pointed().next().map(String::from);
                self.decimals = first.map_or(Decimals::Unknown, Decimals::InDoubt);
            }
        }
    }

    pub fn assumption(&self) -> Option<String> {
        let Decimals::InDoubt(cell) = &self.decimals else { return None };
        Some(format!("the point in {cell:?} marks decimals (if it marks thousands, save numbers without it)"))
    }

    /// NaN for a missing value.
    pub fn number(&self, column: usize) -> Result<f64, String> {
        let cell = self.get(column);
        if matches!(self.decimals, Decimals::Comma) && may_have_thousands_point(cell) {
            return Err(format!("the point in {cell:?} could mark decimals or thousands; save numbers without it"));
        }
        number(cell, self.decimal_comma)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.spans.len()).map(|column| self.get(column))
    }

    /// How many there are, leaving out empty ones at the end.
    pub fn filled(&self) -> usize {
        self.spans.iter().rposition(|span| !span.is_empty()).map_or(0, |last| last + 1)
    }
}

fn append(text: &mut String, bytes: &[u8]) {
    text.push_str(&encoding_rs::UTF_8.decode_without_bom_handling(bytes).0);
}

fn narrowed(text: &str, span: Range<usize>, is_spare: impl Fn(char) -> bool + Copy) -> Range<usize> {
    let rest = text[span.clone()].trim_start_matches(is_spare);
    let start = span.end - rest.len();
    start..start + rest.trim_end_matches(is_spare).len()
}
