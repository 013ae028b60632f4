//! A strict JSON parser that writes a flat tape into reused buffers.
//!
//! General parsers lose what signing needs to see: repeated keys, and whether a large number was an integer.

use crate::{FormatError, MAX_NESTING, check_size, malformed};

/// Past this, different integers share a double, and would share a signature.
pub(crate) const LARGEST_INTEGER: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    /// A string without escapes, whose span is in the source.
    Text,
    /// A string that had escapes, whose span is in the tape's `unescaped`.
    EscapedText,
    Array,
    Object,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    kind: Kind,
    start: u32,
    end: u32,
    /// The node after this one and all that it contains.
    next: u32,
    /// For a key: its [`lead`].
    lead: u32,
}

/// UTF-8 bytes sort as UTF-16 units do, except that U+E000 to U+FFFF (lead bytes EE and EF) come after the rest. This
/// moves those two to values that UTF-8 never has.
pub(crate) fn utf16_rank(byte: u8) -> u8 {
    if matches!(byte, 0xEE | 0xEF) { byte + 8 } else { byte }
}

/// The first bytes of a key, as a number that sorts as they do. It tells most keys apart without their text.
#[inline]
fn lead(key: &[u8]) -> u32 {
    u32::from_be_bytes(std::array::from_fn(|index| key.get(index).map_or(0, |byte| utf16_rank(*byte))))
}

#[derive(Debug, Default)]
pub struct Tape {
    nodes: Vec<Node>,
    unescaped: String,
    takes_any_integer: bool,
}

impl Tape {
    /// For JSON that is hashed as it stands, where integers past 2^53 cannot come to share a signature.
    pub fn for_exact_bytes() -> Self {
        Self { takes_any_integer: true, ..Self::default() }
    }

    pub fn parse<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Document<'a>, FormatError> {
        check_size(bytes)?;
        let source = std::str::from_utf8(bytes).or_else(|error| malformed(format!("not UTF-8 JSON: {error}")))?;
        self.nodes.clear();
        self.unescaped.clear();
        let mut parser = Parser { source, at: 0, tape: self };
        parser.value(0)?;
        if parser.peek_token().is_some() {
            return parser.expected("the end of the message");
        }
        Ok(Document { source, tape: self })
    }
}

struct Parser<'a> {
    source: &'a str,
    at: usize,
    tape: &'a mut Tape,
}

impl Parser<'_> {
    #[cold]
    fn expected<T>(&self, what: &str) -> Result<T, FormatError> {
        malformed(format!("not JSON: expected {what} at byte {}", self.at))
    }

    fn peek(&self) -> Option<u8> {
        self.source.as_bytes().get(self.at).copied()
    }

    fn skip(&mut self, wanted: impl Fn(u8) -> bool) -> usize {
        let count = self.source.as_bytes()[self.at..].iter().take_while(|byte| wanted(**byte)).count();
        self.at += count;
        count
    }

    fn peek_token(&mut self) -> Option<u8> {
        self.skip(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.peek()
    }

    fn take(&mut self, wanted: impl Fn(u8) -> bool) -> bool {
        let found = self.peek().is_some_and(wanted);
        self.at += usize::from(found);
        found
    }

    fn take_token(&mut self, wanted: u8) -> bool {
        self.peek_token();
        self.take(|byte| byte == wanted)
    }

    fn push(&mut self, kind: Kind, start: usize, end: usize) {
        let next = self.tape.nodes.len() as u32 + 1;
        self.tape.nodes.push(Node { kind, start: start as u32, end: end as u32, next, lead: 0 });
    }

    fn value(&mut self, depth: usize) -> Result<(), FormatError> {
        match self.peek_token() {
            Some(b'"') => self.string(),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b'{') => self.container(Kind::Object, b'}', depth),
            Some(b'[') => self.container(Kind::Array, b']', depth),
            Some(b't') => self.word("true", Kind::Boolean),
            Some(b'f') => self.word("false", Kind::Boolean),
            _ => self.word("null", Kind::Null),
        }
    }

    fn word(&mut self, word: &str, kind: Kind) -> Result<(), FormatError> {
        if !self.source[self.at..].starts_with(word) {
            return self.expected("a value");
        }
        self.push(kind, self.at, self.at + word.len());
        self.at += word.len();
        Ok(())
    }

    fn container(&mut self, kind: Kind, close: u8, depth: usize) -> Result<(), FormatError> {
        if depth == MAX_NESTING {
            return Err(FormatError::TooLarge(format!("nested over {MAX_NESTING} deep; flatten the message")));
        }
        let index = self.tape.nodes.len();
        self.push(kind, 0, 0);
        self.at += 1;
        while !self.take_token(close) {
            if self.tape.nodes.len() > index + 1 && !self.take_token(b',') {
                return self.expected("a comma or a closing bracket");
            }
            if kind == Kind::Object {
                if self.peek_token() != Some(b'"') {
                    return self.expected("a key in double quotes");
                }
                self.key()?;
                if !self.take_token(b':') {
                    return self.expected("a colon");
                }
            }
            self.value(depth + 1)?;
        }
        self.tape.nodes[index].next = self.tape.nodes.len() as u32;
        Ok(())
    }

    fn key(&mut self) -> Result<(), FormatError> {
        self.string()?;
        let key = self.tape.nodes.len() - 1;
        self.tape.nodes[key].lead = lead(Document { source: self.source, tape: self.tape }.bytes(key as Index));
        Ok(())
    }

    /// Stops at a quote, a backslash or a control character.
    fn skip_plain_text(&mut self) {
        const ONES: u64 = u64::MAX / 255;
        // Eight bytes at a time. The lowest flag is exact, though its borrow may raise others.
        let under = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
        let equal = |word: u64, byte: u8| under(word ^ (ONES * u64::from(byte)), 1);
        while let Some(word) = self.source.as_bytes()[self.at..].first_chunk().copied().map(u64::from_le_bytes) {
            let flags = equal(word, b'"') | equal(word, b'\\') | under(word, b' ');
            if flags != 0 {
                self.at += flags.trailing_zeros() as usize / 8;
                return;
            }
            self.at += 8;
        }
        self.skip(|byte| byte != b'"' && byte != b'\\' && byte >= b' ');
    }

    fn string(&mut self) -> Result<(), FormatError> {
        let (open, mut escaped) = (self.at, false);
        self.at += 1;
        loop {
            self.skip_plain_text();
            if self.take(|byte| byte == b'"') {
                break;
            }
            if !(self.take(|byte| byte == b'\\') && self.take(|_| true)) {
                return self.expected("a closing quote");
            }
            escaped = true;
        }
        if escaped {
            let text: String = serde_json::from_str(&self.source[open..self.at])
                .or_else(|error| malformed(format!("not JSON: in the string at byte {open}: {error}")))?;
            let start = self.tape.unescaped.len();
            self.tape.unescaped.push_str(&text);
            self.push(Kind::EscapedText, start, start + text.len());
        } else {
            self.push(Kind::Text, open + 1, self.at - 1);
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), FormatError> {
        if self.skip(|byte| byte.is_ascii_digit()) == 0 { self.expected("a digit") } else { Ok(()) }
    }

    fn number(&mut self) -> Result<(), FormatError> {
        let start = self.at;
        self.take(|byte| byte == b'-');
        let magnitude = self.at;
        if !self.take(|byte| byte == b'0') {
            self.digits()?;
        }
        let integer_end = self.at;
        if self.take(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.take(|byte| matches!(byte, b'e' | b'E')) {
            self.take(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        let digits = &self.source[magnitude..integer_end];
        if self.at == integer_end
            && digits.len() > 15
            && !self.tape.takes_any_integer
            && !digits.parse().is_ok_and(|n: u64| n <= LARGEST_INTEGER)
        {
            return malformed(format!("the integer at byte {start} is past 2^53; send it as a string"));
        }
        self.push(Kind::Number, start, self.at);
        Ok(())
    }
}

/// The position of a value in a [`Document`].
pub type Index = u32;
pub const ROOT: Index = 0;

#[derive(Clone, Copy, Debug)]
pub struct Document<'a> {
    source: &'a str,
    tape: &'a Tape,
}

impl<'a> Document<'a> {
    fn node(self, index: Index) -> Node {
        self.tape.nodes[index as usize]
    }

    pub fn kind(self, index: Index) -> Kind {
        self.node(index).kind
    }

    /// A string's contents, or any other scalar as it was written.
    pub fn text(self, index: Index) -> &'a str {
        let (buffer, span) = self.place(index);
        &buffer[span]
    }

    pub(crate) fn bytes(self, index: Index) -> &'a [u8] {
        let (buffer, span) = self.place(index);
        &buffer.as_bytes()[span]
    }

    fn place(self, index: Index) -> (&'a str, std::ops::Range<usize>) {
        let Node { kind, start, end, .. } = self.node(index);
        (if kind == Kind::EscapedText { &self.tape.unescaped } else { self.source }, start as usize..end as usize)
    }

    pub(crate) fn lead(self, key: Index) -> u32 {
        self.node(key).lead
    }

    /// Whether a key is `name`.
    #[inline]
    pub fn is(self, key: Index, name: &str) -> bool {
        let Node { start, end, lead: own, .. } = self.node(key);
        (end - start) as usize == name.len() && own == lead(name.as_bytes()) && self.bytes(key) == name.as_bytes()
    }

    pub(crate) fn string(self, index: Index) -> Option<&'a str> {
        matches!(self.kind(index), Kind::Text | Kind::EscapedText).then(|| self.text(index))
    }

    pub(crate) fn number(self, index: Index) -> Option<f64> {
        (self.kind(index) == Kind::Number).then(|| self.text(index).parse().ok())?
    }

    pub fn elements(self, array: Index) -> impl Iterator<Item = Index> {
        self.children(array, 0)
    }

    /// Where each key of an object is. Its value is the next node.
    pub fn keys(self, object: Index) -> impl Iterator<Item = Index> {
        self.children(object, 1)
    }

    fn children(self, parent: Index, value_offset: u32) -> impl Iterator<Item = Index> {
        let end = self.node(parent).next;
        let inside = move |index: Index| (index < end).then_some(index);
        std::iter::successors(inside(parent + 1), move |child| inside(self.node(child + value_offset).next))
    }

    #[inline]
    pub(crate) fn member(self, object: Index, name: &str) -> Option<Index> {
        self.keys(object).find(|key| self.is(*key, name)).map(|key| key + 1)
    }
}
