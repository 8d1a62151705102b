//! Making, writing and reading topics.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication, TopicResult};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Header, Headers, Message as _, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::Kafka;
use crate::{or_panic, try_wait_for};

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// With none, the key decides as in Java's client.
    pub partition: Option<i32>,
    /// In milliseconds since 1970.
    pub time: Option<i64>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
}

impl Message {
    pub fn of(value: impl Into<Vec<u8>>) -> Self {
        Self { value: Some(value.into()), ..Self::default() }
    }

    fn read(message: &BorrowedMessage<'_>) -> Self {
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        Self {
            partition: Some(message.partition()),
            time: message.timestamp().to_millis(),
            headers: headers.map(|header| (header.key.to_owned(), header.value.map(Vec::from))).collect(),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
        }
    }
}

/// Keeps the first failure to deliver.
#[derive(Default)]
struct Deliveries(Mutex<Option<KafkaError>>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().unwrap().get_or_insert(error.clone());
        }
    }
}

/// One that is open, with its messages at the broker.
pub struct Transaction(BaseProducer<Deliveries>);

impl Transaction {
    #[track_caller]
    pub fn commit(self) {
        self.0.commit_transaction(PATIENCE).unwrap();
    }

    #[track_caller]
    pub fn abort(self) {
        self.0.abort_transaction(PATIENCE).unwrap();
    }
}

impl Kafka {
    /// `settings` are such as `("cleanup.policy", "compact")`.
    #[track_caller]
    pub fn create_topic(&self, topic: &str, partitions: usize, settings: &[(&str, &str)]) {
        let new = NewTopic::new(topic, partitions as i32, TopicReplication::Fixed(1));
        let new = settings.iter().fold(new, |new, (name, value)| new.set(name, value));
        self.alter(topic, partitions, block_on(self.admin().create_topics([&new], &patiently())));
    }

    #[track_caller]
    pub fn add_partitions(&self, topic: &str, total: usize) {
        let new = NewPartitions::new(topic, total);
        self.alter(topic, total, block_on(self.admin().create_partitions([&new], &patiently())));
    }

    #[track_caller]
    pub fn delete_topic(&self, topic: &str) {
        self.alter(topic, 0, block_on(self.admin().delete_topics(&[topic], &patiently())));
    }

    /// Does what retention does to the messages before `offset`.
    #[track_caller]
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        let deleted = block_on(self.admin().delete_records(&list, &patiently())).unwrap();
        deleted.elements().iter().for_each(|partition| partition.error().unwrap());
    }

    /// How many a topic has, which is 0 if there is no such topic.
    #[track_caller]
    pub fn partitions(&self, topic: &str) -> usize {
        or_panic(self.client().create().map_err(Into::into).and_then(|consumer| count(&consumer, topic)))
    }

    /// Returns once the broker has all the messages. There may be millions.
    #[track_caller]
    pub fn produce(&self, topic: &str, messages: impl IntoIterator<Item = Message>) {
        self.produce_with(&[], topic, messages);
    }

    /// `settings` are librdkafka's, such as `("compression.type", "zstd")`.
    #[track_caller]
    pub fn produce_with(&self, settings: &[(&str, &str)], topic: &str, messages: impl IntoIterator<Item = Message>) {
        or_panic(send(&self.producer(settings), topic, messages));
    }

    #[track_caller]
    pub fn begin(&self, topic: &str, messages: impl IntoIterator<Item = Message>) -> Transaction {
        static TRANSACTIONS: AtomicUsize = AtomicUsize::new(0);
        let id = format!("testkit-{}", TRANSACTIONS.fetch_add(1, Ordering::Relaxed));
        let producer = self.producer(&[("transactional.id", &id), ("transaction.timeout.ms", "600000")]);
        producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
        or_panic(send(&producer, topic, messages));
        Transaction(producer)
    }

    /// What a `read_committed` reader sees, one partition after another. A missing topic has no messages.
    #[track_caller]
    pub fn read(&self, topic: &str) -> Vec<Message> {
        let mut messages = Vec::new();
        or_panic(self.try_read(topic, |message| messages.push(Message::read(message))));
        messages.sort_by_key(|message| message.partition);
        messages
    }

    /// The same without holding them all, and with the partitions mixed.
    pub fn try_read(&self, topic: &str, mut each: impl FnMut(&BorrowedMessage<'_>)) -> Result<()> {
        let consumer = self.consumer("testkit")?;
        let mut list = all_partitions(&consumer, topic)?;
        list.set_all_offsets(Offset::Beginning)?;
        consumer.assign(&list)?;
        let mut ended = vec![false; list.count()];
        while ended.contains(&false) {
            let began = Instant::now();
            let next = loop {
                ensure!(began.elapsed() < PATIENCE, "timed out reading {topic}");
                if let Some(next) = consumer.poll(Duration::from_secs(1)) {
                    break next;
                }
            };
            match next {
                Ok(message) => each(&message),
                Err(KafkaError::PartitionEOF(partition)) => ended[partition as usize] = true,
                Err(error) => bail!("cannot read {topic}: {error}"),
            }
        }
        Ok(())
    }

    /// What a group has committed for each partition.
    #[track_caller]
    pub fn group_offsets(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let consumer = or_panic(self.consumer(group));
        let list = or_panic(all_partitions(&consumer, topic));
        let list = or_panic(coordinated(|| consumer.committed_offsets(list.clone(), PATIENCE)));
        list.elements().iter().map(|partition| partition.offset().to_raw().filter(|offset| *offset >= 0)).collect()
    }

    /// Commits as an earlier reader would have.
    #[track_caller]
    pub fn set_group_offsets(&self, group: &str, topic: &str, offsets: &[Option<i64>]) {
        let (consumer, mut list) = (or_panic(self.consumer(group)), TopicPartitionList::new());
        for (partition, offset) in (0..).zip(offsets).filter_map(|(partition, offset)| Some((partition, (*offset)?))) {
            list.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        }
        or_panic(coordinated(|| consumer.commit(&list, CommitMode::Sync)));
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client().create().unwrap()
    }

    fn consumer(&self, group: &str) -> Result<BaseConsumer> {
        let mut config = self.client();
        config.set("group.id", group).set("enable.auto.commit", "false").set("isolation.level", "read_committed");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "5");
        Ok(config.create()?)
    }

    fn producer(&self, settings: &[(&str, &str)]) -> BaseProducer<Deliveries> {
        let mut config = self.client();
        // Retries must keep the order, and an idempotent producer is slow to start.
        config.set("partitioner", "murmur2_random").set("max.in.flight", "1");
        config.extend(settings.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        config.create_with_context(Deliveries::default()).unwrap()
    }

    /// Waits until the broker serves what its controller has decided.
    #[track_caller]
    fn alter(&self, topic: &str, partitions: usize, results: KafkaResult<Vec<TopicResult>>) {
        results.unwrap().remove(0).unwrap();
        let consumer: BaseConsumer = self.client().create().unwrap();
        let is_served = |partition| consumer.fetch_watermarks(topic, partition as i32, PATIENCE).is_ok();
        let is_ready = || Ok((count(&consumer, topic)? == partitions && (0..partitions).all(is_served)).then_some(()));
        or_panic(try_wait_for("the topic is ready", is_ready));
    }
}

fn patiently() -> AdminOptions {
    AdminOptions::new().operation_timeout(Some(PATIENCE)).request_timeout(Some(PATIENCE))
}

/// The broker sets up its coordinator when a group is first asked about.
fn coordinated<T>(mut ask: impl FnMut() -> KafkaResult<T>) -> Result<T> {
    use RDKafkaErrorCode::{CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator};
    try_wait_for("the group has a coordinator", || match ask() {
        Err(error)
            if matches!(
                error.rdkafka_error_code(),
                Some(CoordinatorLoadInProgress | CoordinatorNotAvailable | NotCoordinator)
            ) =>
        {
            Ok(None)
        }
        answer => Ok(Some(answer?)),
    })
}

fn count(consumer: &BaseConsumer, topic: &str) -> Result<usize> {
    let metadata = consumer.fetch_metadata(Some(topic), PATIENCE)?;
    Ok(metadata.topics().first().context("no answer about the topic")?.partitions().len())
}

fn all_partitions(consumer: &BaseConsumer, topic: &str) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for partition in 0..count(consumer, topic)? {
        list.add_partition(topic, partition as i32);
    }
    Ok(list)
}

fn send(producer: &BaseProducer<Deliveries>, topic: &str, messages: impl IntoIterator<Item = Message>) -> Result<()> {
    for Message { partition, time, headers, key, value } in messages {
        let add = |all: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
            all.insert(Header { key, value: value.as_ref() })
        };
        let headers = (!headers.is_empty()).then(|| headers.iter().fold(OwnedHeaders::new(), add));
        let (key, payload) = (key.as_deref(), value.as_deref());
        let mut record = BaseRecord { partition, timestamp: time, headers, key, payload, ..BaseRecord::to(topic) };
        while let Err((error, refused)) = producer.send(record) {
            ensure!(error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull), "cannot produce: {error}");
            producer.poll(Duration::from_millis(10));
            record = refused;
        }
    }
    producer.flush(PATIENCE)?;
    producer.context().0.lock().unwrap().take().map_or(Ok(()), |error| Err(anyhow!("cannot produce: {error}")))
}
