//! A topic's id, which tells it from an earlier one of the same name. rdkafka has no safe call for this.

use std::ffi::{CStr, CString};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rdkafka::bindings as raw;
use rdkafka::consumer::Consumer;
use rdkafka::types::RDKafkaRespErr;

use super::client::Reader;
use crate::failure::usage;

pub struct Description {
    pub id: String,
    pub partitions: usize,
}

/// Frees what librdkafka allocated.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: each is made with its type's own destructor, and nothing else frees it.
            unsafe { (self.1)(self.0) }
        }
    }
}

/// One answer for each topic, which is `None` if it does not exist.
pub fn describe(reader: &Reader, topics: &[String], timeout: Duration) -> Result<Vec<Option<Description>>> {
    let names = topics.iter().map(|topic| CString::new(topic.as_str())).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let client = reader.client().native_ptr();
    // SAFETY: the client and the names outlive the calls, and all that is read belongs to `event`, which is checked
    // for null and for an error first.
    unsafe {
        let collection = raw::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let collection = Owned(collection, raw::rd_kafka_TopicCollection_destroy);
        let queue = Owned(raw::rd_kafka_queue_new(client), raw::rd_kafka_queue_destroy);
        raw::rd_kafka_DescribeTopics(client, collection.0, std::ptr::null(), queue.0);
        let began = Instant::now();
        let event = loop {
            let event = Owned(raw::rd_kafka_queue_poll(queue.0, 20), raw::rd_kafka_event_destroy);
            if !event.0.is_null() {
                break event;
            }
            while reader.poll(Duration::from_millis(1)).is_some() {}
            if reader.context().is_shut_out() || began.elapsed() > timeout {
                return Err(anyhow!("no answer in {timeout:?}"));
            }
        };
        if raw::rd_kafka_event_error(event.0) != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Err(anyhow!("{}", CStr::from_ptr(raw::rd_kafka_event_error_string(event.0)).to_string_lossy()));
        }
        let mut count = 0;
        let result = raw::rd_kafka_event_DescribeTopics_result(event.0);
        let described = raw::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let answer = |name: &CString| {
            let mut described = (0..count).map(|index| *described.add(index));
            let topic =
                described.find(|topic| CStr::from_ptr(raw::rd_kafka_TopicDescription_name(*topic)) == name.as_c_str());
            let Some(topic) = topic else { return Ok(None) };
            let error = raw::rd_kafka_TopicDescription_error(topic);
            match raw::rd_kafka_error_code(error) {
                RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => {}
                RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => return Ok(None),
                RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => {
                    let remedy = "grant it the ACLs that docs/deploy.md lists, or check `kafka.topic_prefix`";
                    return Err(usage(format!("this user has no access to the topic {name:?}"), remedy));
                }
                code => return Err(anyhow!("{name:?}: {}", rdkafka::error::RDKafkaErrorCode::from(code))),
            }
            let (id, mut partitions) = (raw::rd_kafka_TopicDescription_topic_id(topic), 0);
            raw::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
            let halves = (raw::rd_kafka_Uuid_most_significant_bits(id), raw::rd_kafka_Uuid_least_significant_bits(id));
            Ok(Some(Description { id: format!("{:016x}{:016x}", halves.0, halves.1), partitions }))
        };
        names.iter().map(answer).collect()
    }
}
