//! The parts of a Kafka message that the engine reads.

use std::ffi::CString;
use std::sync::LazyLock;

use driftline_client::SEAL_HEADER;
use driftline_operators::feed::Parcel;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;
use rdkafka::{Message, bindings as raw};

static NAME: LazyLock<CString> = LazyLock::new(|| CString::new(SEAL_HEADER).expect("it has no zero byte"));

pub fn parcel<'a>(message: &'a BorrowedMessage) -> Parcel<'a> {
    Parcel { key: message.key().unwrap_or_default(), seal: seal(message), value: message.payload().unwrap_or_default() }
}

/// The safe interface panics at any header whose name is not UTF-8, and anyone can send one.
fn seal<'a>(message: &'a BorrowedMessage) -> &'a [u8] {
    let (mut headers, mut value, mut size) = (std::ptr::null_mut(), std::ptr::null(), 0);
    // SAFETY: the message owns its headers, and keeps them unchanged for as long as it is borrowed.
    unsafe {
        let is_there = raw::rd_kafka_message_headers(message.ptr(), &mut headers) == NO_ERROR
            && raw::rd_kafka_header_get_last(headers, NAME.as_ptr(), &mut value, &mut size) == NO_ERROR
            && !value.is_null();
        if is_there { std::slice::from_raw_parts(value.cast(), size) } else { &[] }
    }
}

/// A [`Parcel`] in one allocation.
pub struct Owned {
    bytes: Vec<u8>,
    key: usize,
    seal: usize,
}

impl From<Parcel<'_>> for Owned {
    fn from(Parcel { key, seal, value }: Parcel) -> Self {
        Self { bytes: [key, seal, value].concat(), key: key.len(), seal: seal.len() }
    }
}

impl Owned {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn parcel(&self) -> Parcel<'_> {
        let (key, rest) = self.bytes.split_at(self.key);
        let (seal, value) = rest.split_at(self.seal);
        Parcel { key, seal, value }
    }
}
