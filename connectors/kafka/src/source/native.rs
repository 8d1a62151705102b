//! The two things that the `rdkafka` crate does not offer: messages in bulk, and the ids of topics.
//!
//! Its `poll` takes about twice the CPU for each message, and tells neither the topic of an end of partition nor
//! a message's leader epoch. So partitions are forwarded to a queue of our own, which is read with librdkafka's batch
//! call. Errors and log lines of the client itself stay on the consumer's queue.
//!
//! Safety, for the whole file: each pointer comes from librdkafka, is destroyed once by the value that owns it, and
//! that value borrows or holds the client. What is lent out of a message lives as long as the message is borrowed.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::Timestamp;
use rdkafka::bindings::{self as c, rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rowtide_core::{Error, Result};
use tokio::sync::Notify;

use crate::client::Cluster;

/// Few enough to be still in the cache when they are freed.
const AT_ONCE: usize = 256;

pub struct Inbox {
    queue: *mut c::rd_kafka_queue_t,
    arrival: Arc<Notify>,
    cluster: Cluster,
}

// librdkafka's queues have locks of their own.
unsafe impl Send for Inbox {}
unsafe impl Sync for Inbox {}

impl Inbox {
    pub fn new(cluster: Cluster) -> Self {
        unsafe extern "C" fn wake(_: *mut c::rd_kafka_t, arrival: *mut c_void) {
            unsafe { &*arrival.cast::<Notify>() }.notify_one();
        }
        let (queue, arrival) = (unsafe { c::rd_kafka_queue_new(client(&cluster)) }, Arc::new(Notify::new()));
        unsafe { c::rd_kafka_queue_cb_event_enable(queue, Some(wake), Arc::as_ptr(&arrival).cast_mut().cast()) };
        Self { queue, arrival, cluster }
    }

    /// Has a partition's messages come here. Must come before it is assigned.
    pub fn admit(&self, topic: &str, partition: i32) -> Result<()> {
        let topic = CString::new(topic).map_err(Error::internal)?;
        let own = unsafe { c::rd_kafka_queue_get_partition(client(&self.cluster), topic.as_ptr(), partition) };
        if own.is_null() {
            return Err(Error::internal("a partition has no queue"));
        }
        unsafe {
            c::rd_kafka_queue_forward(own, self.queue);
            c::rd_kafka_queue_destroy(own);
        }
        Ok(())
    }

    /// Waits for more, after a [`Self::take`] that gave nothing.
    pub async fn arrival(&self) {
        self.arrival.notified().await;
    }

    /// Replaces `messages` with some of those that have come, without waiting.
    pub fn take<'a>(&'a self, messages: &mut Vec<Message<'a>>) {
        messages.clear();
        messages.reserve(AT_ONCE);
        unsafe {
            let count = c::rd_kafka_consume_batch_queue(self.queue, 0, messages.as_mut_ptr().cast(), AT_ONCE);
            messages.set_len(usize::try_from(count).unwrap_or(0));
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        // The callback runs under the queue's lock, so none is under way after this.
        unsafe {
            c::rd_kafka_queue_cb_event_enable(self.queue, None, null_mut());
            c::rd_kafka_queue_destroy(self.queue);
        }
    }
}

/// A message, or news of its partition.
#[repr(transparent)]
pub struct Message<'a>(*mut c::rd_kafka_message_t, PhantomData<&'a Inbox>);

impl Message<'_> {
    fn fields(&self) -> &c::rd_kafka_message_t {
        unsafe { &*self.0 }
    }

    /// With an error, the value is its text.
    pub fn error(&self) -> Option<RDKafkaErrorCode> {
        Some(self.fields().err).filter(|error| *error != NO_ERROR).map(Into::into)
    }

    pub fn is_beside(&self, other: &Self) -> bool {
        self.fields().rkt == other.fields().rkt && self.partition() == other.partition()
    }

    pub fn topic(&self) -> &str {
        let topic = self.fields().rkt;
        if topic.is_null() { "" } else { unsafe { text(c::rd_kafka_topic_name(topic)) } }
    }

    pub fn partition(&self) -> i32 {
        self.fields().partition
    }

    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub fn key(&self) -> Option<&[u8]> {
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    pub fn value(&self) -> Option<&[u8]> {
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    pub fn leader_epoch(&self) -> Option<i32> {
        Some(unsafe { c::rd_kafka_message_leader_epoch(self.0) }).filter(|epoch| *epoch >= 0)
    }

    pub fn timestamp(&self) -> Timestamp {
        use c::rd_kafka_timestamp_type_t::*;
        let mut kind = RD_KAFKA_TIMESTAMP_NOT_AVAILABLE;
        let millis = unsafe { c::rd_kafka_message_timestamp(self.0, &mut kind) };
        match kind {
            RD_KAFKA_TIMESTAMP_NOT_AVAILABLE => Timestamp::NotAvailable,
            RD_KAFKA_TIMESTAMP_CREATE_TIME => Timestamp::CreateTime(millis),
            RD_KAFKA_TIMESTAMP_LOG_APPEND_TIME => Timestamp::LogAppendTime(millis),
        }
    }

    /// Names and values.
    pub fn headers(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let mut headers = null_mut();
        let has_any = unsafe { c::rd_kafka_message_headers(self.0, &mut headers) } == NO_ERROR;
        (0..).map_while(move |index| unsafe {
            let (mut name, mut value, mut size) = (null(), null(), 0);
            (has_any && c::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size) == NO_ERROR)
                .then(|| (CStr::from_ptr(name).to_bytes(), bytes(value, size)))
        })
    }
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        unsafe { c::rd_kafka_message_destroy(self.0) }
    }
}

/// The ids of those of `topics` that have one, as they do since Kafka 2.8.
pub fn topic_ids(cluster: &Cluster, topics: &[&str], timeout: Duration) -> KafkaResult<BTreeMap<String, String>> {
    let names = topics.iter().map(|&topic| CString::new(topic)).collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    let (client, mut ids) = (client(cluster), BTreeMap::new());
    unsafe {
        let topics = c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let options = c::rd_kafka_AdminOptions_new(client, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        c::rd_kafka_AdminOptions_set_request_timeout(options, timeout.as_millis() as i32, null_mut(), 0);
        let replies = c::rd_kafka_queue_new(client);
        c::rd_kafka_DescribeTopics(client, topics, options, replies);
        // The request's own timeout sees to it that there is a reply.
        let reply = c::rd_kafka_queue_poll(replies, -1);
        let (error, mut count) = (c::rd_kafka_event_error(reply), 0);
        if error == NO_ERROR {
            let found =
                c::rd_kafka_DescribeTopics_result_topics(c::rd_kafka_event_DescribeTopics_result(reply), &mut count);
            for topic in (0..count).map(|index| *found.add(index)) {
                let id = c::rd_kafka_TopicDescription_topic_id(topic);
                let bits = (c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id));
                if bits != (0, 0) {
                    let name = text(c::rd_kafka_TopicDescription_name(topic));
                    ids.insert(name.to_owned(), format!("{:016x}{:016x}", bits.0, bits.1));
                }
            }
        }
        c::rd_kafka_event_destroy(reply);
        c::rd_kafka_queue_destroy(replies);
        c::rd_kafka_AdminOptions_destroy(options);
        c::rd_kafka_TopicCollection_destroy(topics);
        if error == NO_ERROR { Ok(ids) } else { Err(KafkaError::MetadataFetch(error.into())) }
    }
}

fn client(cluster: &Cluster) -> *mut c::rd_kafka_t {
    cluster.consumer().client().native_ptr()
}

unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}

/// For the names of topics, which are ASCII.
unsafe fn text<'a>(start: *const c_char) -> &'a str {
    unsafe { CStr::from_ptr(start) }.to_str().unwrap_or_default()
}
