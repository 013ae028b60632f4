//! The primitives that Avro and Protobuf share.

use driftline_client::FormatError;

use super::malformed;

/// The bytes that have yet to be read.
pub struct Cursor<'a>(pub &'a [u8]);

#[cold]
pub fn misfit<T>(problem: &str) -> Result<T, FormatError> {
    malformed(format!("it does not fit its schema: {problem}"))
}

pub fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, count: u64) -> Result<&'a [u8], FormatError> {
        let taken = usize::try_from(count).ok().and_then(|count| self.0.split_off(..count));
        taken.map_or_else(|| misfit("it ends too soon"), Ok)
    }

    #[inline]
    pub fn array<const COUNT: usize>(&mut self) -> Result<[u8; COUNT], FormatError> {
        Ok(self.take(COUNT as u64)?.try_into().expect("that many were taken"))
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64, FormatError> {
        let mut number = 0;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7F) << (7 * index);
            // The tenth byte has room for one bit.
            if *byte < 0x80 && (index < 9 || *byte < 2) {
                self.0 = &self.0[index + 1..];
                return Ok(number);
            }
        }
        misfit("an integer is cut short, or past 64 bits")
    }

    #[inline]
    pub fn zigzag(&mut self) -> Result<i64, FormatError> {
        self.varint().map(unzigzag)
    }
}
