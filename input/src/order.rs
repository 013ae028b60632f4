//! Turns a file round if its newest row comes first.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use driftline_operators::time::Time;

use crate::{Item, Row, Take, usage};

/// So many steps in time, each within one stream, show which way a file runs.
const STEPS: usize = 32;
/// A live pipe that was taken to run backwards would be held for ever, so it needs this many.
const FEWEST_STEPS_IN_A_PIPE: usize = 8;
const MOST_BYTES_UNDECIDED: usize = 16 << 20;
const MOST_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Undecided,
    OldestFirst,
    NewestFirst,
}

struct Entry {
    line: i64,
    text: Range<usize>,
    /// A row's stream, time and values, or a bad row's problem.
    row: Result<(Range<usize>, Time, Range<usize>), String>,
}

#[derive(Default)]
struct Held {
    entries: Vec<Entry>,
    text: Vec<u8>,
    streams: String,
    values: Vec<f64>,
}

pub struct OldestFirst<'a, 'b> {
    take: &'a mut Take<'b>,
    way: Way,
    held: Held,
    last_times: HashMap<String, Time>,
    forwards: usize,
    backwards: usize,
}

impl<'a, 'b> OldestFirst<'a, 'b> {
    pub fn new(take: &'a mut Take<'b>) -> Self {
        Self { take, way: Way::Undecided, held: Held::default(), last_times: HashMap::new(), forwards: 0, backwards: 0 }
    }

    pub fn is_undecided(&self) -> bool {
        self.way == Way::Undecided
    }

    pub fn is_newest_first(&self) -> bool {
        self.way == Way::NewestFirst
    }

    #[inline]
    pub fn push(&mut self, line: i64, text: &[u8], item: Item) -> Result<()> {
        if self.way == Way::OldestFirst { (self.take)(line, text, item) } else { self.hold(line, text, item) }
    }

    fn hold(&mut self, line: i64, text: &[u8], item: Item) -> Result<()> {
        let held = &mut self.held;
        let next = |all: usize, count: usize| all..all + count;
        let row = match item {
            Item::Message => return (self.take)(line, text, item),
            Item::BadRow(problem) => Err(problem),
            Item::Row(Row { stream, time, values }) => {
                if self.way == Way::Undecided {
                    let last = self.last_times.insert(stream.into(), time).unwrap_or(time);
                    self.forwards += usize::from(time > last);
                    self.backwards += usize::from(time < last);
                }
                let row = (next(held.streams.len(), stream.len()), time, next(held.values.len(), values.len()));
                held.streams.push_str(stream);
                held.values.extend_from_slice(values);
                Ok(row)
            }
        };
        held.entries.push(Entry { line, text: next(held.text.len(), text.len()), row });
        held.text.extend_from_slice(text);
        let bytes = held.text.len() + size_of_val(&held.values[..]) + size_of_val(&held.entries[..]);
        if bytes > MOST_BYTES {
            self.held = Held::default();
            return Err(usage("its newest row comes first, and it is too large to turn round", "sort it oldest first"));
        }
        if self.forwards + self.backwards >= STEPS || bytes > MOST_BYTES_UNDECIDED {
            self.decide(2)?;
        }
        Ok(())
    }

    /// Decides now, since the next row may be long in coming.
    pub fn hurry(&mut self) -> Result<()> {
        self.decide(FEWEST_STEPS_IN_A_PIPE)
    }

    pub fn finish(&mut self) -> Result<()> {
        self.decide(2)?;
        self.held.entries.reverse();
        self.release()
    }

    fn decide(&mut self, fewest_steps: usize) -> Result<()> {
        if !self.is_undecided() {
            return Ok(());
        }
        if self.backwards >= fewest_steps.max(4 * self.forwards) {
            self.way = Way::NewestFirst;
            return Ok(());
        }
        self.way = Way::OldestFirst;
        self.release()
    }

    fn release(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        for Entry { line, text, row } in held.entries {
            let item = match row {
                Ok((stream, time, values)) => {
                    Item::Row(Row { stream: &held.streams[stream], time, values: &held.values[values] })
                }
                Err(problem) => Item::BadRow(problem),
            };
            (self.take)(line, &held.text[text], item)?;
        }
        Ok(())
    }
}
