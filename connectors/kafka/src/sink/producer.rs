//! Sending messages, and committing them. No call blocks for long, so that the job can always be stopped.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext, PurgeConfig};
use rdkafka::{ClientContext, Message};
use rowtide_core::value::Value;
use rowtide_core::{Error, Fault, Result};
use rowtide_expr::values::shown;
use tokio::task::{block_in_place, yield_now};

use super::blocking;
use super::delivery::{Delivery, Transactional, largest_message};
use crate::client::{self, Monitor, explain};

/// The longest that one call blocks.
const SLICE: Duration = Duration::from_millis(250);
/// How long brokers may take over a transaction's start or end, or stay out of reach.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a broker may take to create a topic.
const CREATION: Duration = Duration::from_secs(15);
/// A commit hurries so many at once.
const FEW_MESSAGES: i32 = 4096;

/// The number is what [`Producer::label`] gave for the message's table.
pub type Record<'a> = BaseRecord<'a, [u8], [u8], usize>;

pub struct Producer {
    client: Arc<BaseProducer<Reports>>,
    delivery: Arc<Delivery>,
    transactional: Option<Transactional>,
    /// When the open transaction began.
    began: Option<Instant>,
    partitions: HashMap<String, i32>,
    labels: Vec<String>,
    batch_bytes: usize,
    pub largest_message: usize,
}

#[derive(Default)]
struct Reports {
    monitor: Monitor,
    failure: Mutex<Option<Failure>>,
}

/// A message that was not delivered.
struct Failure {
    code: Code,
    label: usize,
    topic: String,
    /// Its key, or else its start.
    name: String,
    bytes: usize,
}

impl Failure {
    fn new(code: Code, label: usize, topic: &str, key: Option<&[u8]>, value: Option<&[u8]>) -> Self {
        let text = key.or(value).unwrap_or_default();
        let text = shown(Value::Text(&String::from_utf8_lossy(&text[..text.len().min(320)]))).replace("\\\"", "\"");
        let name = format!("{} {text}", if key.is_some() { "with the key" } else { "that starts with" });
        let bytes = [key, value].into_iter().flatten().map(<[u8]>::len).sum();
        Self { code, label, topic: topic.to_owned(), name, bytes }
    }
}

fn is_too_large(code: Code) -> bool {
    matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
}

impl Reports {
    fn failure(&self) -> MutexGuard<'_, Option<Failure>> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.monitor.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.monitor.error(error, reason);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    /// Keeps the first failure, or of those that were too large, the largest. Others follow from it.
    fn delivery(&self, result: &DeliveryResult<'_>, label: usize) {
        let Err((error, message)) = result else { return };
        let (code, mut kept) = (error.rdkafka_error_code().unwrap_or(Code::Unknown), self.failure());
        let bytes = message.key_len() + message.payload_len();
        if kept.as_ref().is_none_or(|kept| is_too_large(code) && (!is_too_large(kept.code) || bytes > kept.bytes)) {
            *kept = Some(Failure::new(code, label, message.topic(), message.key(), message.payload()));
        }
    }
}

impl Producer {
    pub fn new(delivery: &Arc<Delivery>, transactional: Option<Transactional>) -> Result<Self> {
        let config = delivery.config(transactional.as_ref())?;
        Ok(Self {
            client: Arc::new(client::create(&config, Reports::default())?),
            delivery: delivery.clone(),
            transactional,
            began: None,
            partitions: HashMap::new(),
            labels: vec!["the job's progress".into()],
            batch_bytes: delivery.batch_bytes.load(Relaxed),
            largest_message: largest_message(&config),
        })
    }

    /// Takes a transactional id from whoever has it, whose open transaction is over once this returns.
    pub async fn take_over(delivery: &Arc<Delivery>, id: &str) -> Result<Self> {
        for timeout in delivery.transaction_timeouts() {
            let producer = Self::new(delivery, Some(Transactional { id: id.into(), timeout }))?;
            match producer.patiently(|client| client.init_transactions(SLICE)).await {
                Ok(()) => return Ok(producer),
                Err(error) if error.rdkafka_error_code() == Some(Code::InvalidTransactionTimeout) => {}
                Err(error) => return Err(producer.explain(&error)),
            }
        }
        Err(Error::lasting("the broker allows no transaction as long as `properties.transaction.timeout.ms`")
            .remedy("set it to at most the broker's `transaction.max.timeout.ms`"))
    }

    /// Notes the name that errors are to give for some messages. 0 is for the job's progress.
    pub fn label(&mut self, name: String) -> usize {
        self.labels.push(name);
        self.labels.len() - 1
    }

    /// Learns how many partitions these topics have. As with Java's client, asking has the broker create them.
    pub async fn meet(&mut self, topics: &[String]) -> Result<()> {
        let mut missing: Vec<_> = topics.iter().filter(|it| !self.partitions.contains_key(*it)).cloned().collect();
        let mut advanced = Instant::now();
        while !missing.is_empty() {
            let (client, asked) = (self.client.clone(), std::mem::take(&mut missing));
            let ask = move |topic: String| {
                let metadata = client.client().fetch_metadata(Some(&topic), CREATION)?;
                let found = metadata.topics().first().map(|it| (it.error().map(Code::from), it.partitions().len()));
                Ok((topic, found.unwrap_or_default()))
            };
            let answers = blocking(move || Ok(asked.into_iter().map(ask).collect::<KafkaResult<Vec<_>>>())).await?;
            for (topic, answer) in answers.map_err(|error| self.explain(&error))? {
                match answer {
                    (None, count @ 1..) => {
                        self.partitions.insert(topic, count as i32);
                        advanced = Instant::now();
                    }
                    (None | Some(Code::UnknownTopicOrPartition | Code::LeaderNotAvailable), _) => missing.push(topic),
                    (Some(code), _) => return Err(explain(code, "").within(format_args!("topic `{topic}`"))),
                }
            }
            if let Some(topic) = missing.first() {
                if advanced.elapsed() > CREATION {
                    return Err(Error::lasting(format!(
                        "there is no topic `{topic}`, and the broker does not create it"
                    ))
                    .remedy("create it, or set the broker's `auto.create.topics.enable`"));
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(())
    }

    /// Of a topic that it has met.
    pub fn partitions(&self, topic: &str) -> i32 {
        self.partitions.get(topic).copied().unwrap_or(1)
    }

    /// Queues a message for each number, and waits while the queue is full.
    pub async fn send<'a>(
        &mut self,
        mut numbers: Range<usize>,
        mut record: impl FnMut(usize) -> Record<'a>,
    ) -> Result<()> {
        if self.transactional.is_some() && self.began.is_none() && !numbers.is_empty() {
            self.client.begin_transaction().map_err(|error| self.explain(&error))?;
            self.began = Some(Instant::now());
        }
        let mut waiting = None;
        loop {
            let queue = || {
                let mut records = waiting.take().into_iter().chain(numbers.by_ref().map(&mut record));
                records.find_map(|record| self.client.send(record).err())
            };
            let Some((error, record)) = block_in_place(queue) else { return self.check() };
            match error.rdkafka_error_code() {
                Some(Code::QueueFull) => waiting = Some(record),
                Some(code) if is_too_large(code) => {
                    let Record { delivery_opaque, topic, key, payload, .. } = record;
                    return Err(self.too_large(&Failure::new(code, delivery_opaque, topic, key, payload)));
                }
                _ => return Err(self.explain(&error)),
            }
            self.check()?;
            self.let_drain().await;
        }
    }

    /// Waits a moment for messages to leave the queue. While a batch is overdue and an earlier one of its partition is
    /// unanswered, librdkafka's thread spins. So full batches are left to go by themselves, and are hurried only if
    /// nothing moves, as when many partitions each have part of one.
    async fn let_drain(&self) {
        let queued = self.client.in_flight_count();
        for _ in 0..12 {
            tokio::time::sleep(Duration::from_millis(1)).await;
            if self.client.in_flight_count() < queued {
                return;
            }
        }
        block_in_place(|| self.hurry(Duration::from_millis(4)));
    }

    /// Whether the open transaction should end now, in order to end in time.
    pub fn is_overdue(&self) -> bool {
        self.began.zip(self.transactional.as_ref()).is_some_and(|(began, it)| began.elapsed() > it.timeout / 3)
    }

    /// Returns once the brokers have all that was sent, and any transaction is committed.
    pub async fn commit(&mut self) -> Result<()> {
        // Each message has a timeout, so these end.
        while self.client.in_flight_count() > FEW_MESSAGES {
            self.let_drain().await;
            self.check()?;
        }
        while !block_in_place(|| self.hurry(SLICE)) {
            self.check()?;
            yield_now().await;
        }
        self.check()?;
        if self.began.is_some() {
            self.patiently(|client| client.commit_transaction(SLICE)).await.map_err(|error| self.explain(&error))?;
            self.began = None;
        }
        self.client.context().monitor.forget();
        Ok(())
    }

    /// Sends what is queued without lingering, and says whether all of it was settled in time.
    #[expect(unsafe_code, reason = "rdkafka's own flush leaves batches lingering, and then sleeps for 100 ms")]
    fn hurry(&self, timeout: Duration) -> bool {
        // SAFETY: the handle lives as long as the client, and librdkafka lets any thread flush.
        let code =
            unsafe { rdkafka::bindings::rd_kafka_flush(self.client.client().native_ptr(), timeout.as_millis() as i32) };
        Code::from(code) == Code::NoError
    }

    /// Repeats a call on the transaction, which goes on where it timed out.
    async fn patiently(&self, call: impl Fn(&BaseProducer<Reports>) -> KafkaResult<()>) -> KafkaResult<()> {
        let (began, monitor) = (Instant::now(), &self.client.context().monitor);
        loop {
            match block_in_place(|| call(&self.client)) {
                Err(KafkaError::Transaction(error)) if error.is_retriable() && began.elapsed() < PATIENCE => {
                    self.hear();
                    if monitor.is_alarmed() && began.elapsed() > PATIENCE / 10 {
                        return Err(KafkaError::Transaction(error));
                    }
                    yield_now().await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Takes the reports that have come. A poll gives no sign of having found one, but the count falls.
    fn hear(&self) {
        let mut quiet = 0;
        while quiet < 4 {
            let before = self.client.in_flight_count();
            self.client.poll(Duration::ZERO);
            quiet = if self.client.in_flight_count() < before { 0 } else { quiet + 1 };
        }
    }

    /// Fails if a message has.
    fn check(&self) -> Result<()> {
        self.hear();
        let failure = self.client.context().failure();
        let Some(failure) = failure.as_ref() else { return Ok(()) };
        if !is_too_large(failure.code) {
            let error = self.meaning(&KafkaError::MessageProduction(failure.code));
            return Err(error.within(format_args!("topic `{}`", failure.topic)));
        }
        // Then it was alone in its batch.
        if failure.bytes >= self.batch_bytes {
            return Err(self.too_large(failure));
        }
        self.delivery.batch_bytes.store((self.batch_bytes / 4).max(failure.bytes).max(1), Relaxed);
        let cause = format!("the topic `{}` takes no batch of messages as large as it was sent", failure.topic);
        Err(Error::new(if self.batch_bytes > 1 { Fault::Passing } else { Fault::Lasting }, cause)
            .remedy("raise the topic's `max.message.bytes`"))
    }

    fn too_large(&self, Failure { code, label, topic, name, bytes }: &Failure) -> Error {
        let message = format!("the message {name} has {bytes} bytes, which is too large for the topic `{topic}`");
        Error { message, ..explain(*code, "") }.within(&self.labels[*label])
    }

    /// A message that has failed is the better explanation.
    fn explain(&self, error: &KafkaError) -> Error {
        self.check().err().unwrap_or_else(|| self.meaning(error))
    }

    fn meaning(&self, error: &KafkaError) -> Error {
        let fatal = self.client.client().fatal_error().map(|(code, _)| code);
        match (fatal.or(error.rdkafka_error_code()), &self.transactional) {
            (Some(Code::TransactionalIdAuthorizationFailed), Some(Transactional { id, .. })) => Error::lasting(
                format!("the account may not use the transactional id `{id}`"),
            )
            .remedy(
                "allow it Write and Describe on that id, set `sink.transactional-id-prefix` to a prefix that it may \
                     use, or set `sink.delivery-guarantee` to `at-least-once`",
            ),
            // The next attempt finds out whether it timed out, or another process has taken over.
            (
                Some(
                    Code::Fenced
                    | Code::ProducerFenced
                    | Code::InvalidProducerEpoch
                    | Code::InvalidProducerIdMapping
                    | Code::UnknownProducerId
                    | Code::OutOfOrderSequenceNumber
                    | Code::InvalidTransactionalState
                    | Code::State
                    | Code::PurgeQueue
                    | Code::PurgeInflight,
                ),
                _,
            ) => Error::passing("the broker has ended this producer's session or its transaction")
                .remedy("run the job in one place at a time, and allow a longer `properties.transaction.timeout.ms`"),
            (Some(code), _) if fatal.is_some() => explain(code, ""),
            _ => self.client.context().monitor.explain(error),
        }
    }
}

/// An open transaction would hold readers up until it timed out.
impl Drop for Producer {
    fn drop(&mut self) {
        if self.began.is_some() {
            self.client.purge(PurgeConfig::default().queue());
            let is_settled = (0..100).any(|_| {
                self.hear();
                self.hurry(Duration::from_millis(20))
            });
            if is_settled {
                // If this fails, the job's next start does it.
                let _ = self.client.abort_transaction(Duration::from_secs(3));
            }
        }
    }
}
