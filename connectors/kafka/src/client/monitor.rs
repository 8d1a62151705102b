//! What a client's errors mean for the job.
//!
//! librdkafka retries a failed connection for ever, so a call only times out. The cause comes apart from it, as an
//! event, which is seen when the client is polled. The [`Monitor`] keeps it until then.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rowtide_core::{Error, Fault};

/// A port that speaks another protocol may just hang up, of which librdkafka tells nothing.
const ADDRESS: &str = "check `properties.bootstrap.servers`, `properties.security.protocol`, \
    and that the addresses which the brokers advertise can be reached";
const PROTOCOL: &str = "check that `properties.security.protocol` is what this port of the broker speaks";

/// Takes a client's log and errors.
#[derive(Default)]
pub struct Monitor {
    trouble: Mutex<Option<Error>>,
    is_cut_off: AtomicBool,
}

impl Monitor {
    fn trouble(&self) -> MutexGuard<'_, Option<Error>> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a broker has refused the client, or none could be reached, since it was last told to [`Self::forget`].
    pub fn is_alarmed(&self) -> bool {
        self.is_cut_off.load(Relaxed) || self.trouble().as_ref().is_some_and(|error| error.fault >= Fault::Lasting)
    }

    /// For when the client has been seen to work.
    pub fn forget(&self) {
        self.is_cut_off.store(false, Relaxed);
        *self.trouble() = None;
    }

    /// The error of a call, with its cause in place of a mere timeout. Poll the client first.
    pub fn explain(&self, error: &KafkaError) -> Error {
        let error = match error.rdkafka_error_code() {
            Some(code) => explain(code, ""),
            None => Error::lasting(error.to_string()),
        };
        self.trouble().clone().filter(|_| error.fault == Fault::Passing).unwrap_or(error)
    }
}

impl ClientContext for Monitor {
    /// What matters comes as an error too.
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => self.is_cut_off.store(true, Relaxed),
            // A consumer looks for its group's coordinator unasked. A commit that is refused says so itself.
            Some(Code::GroupAuthorizationFailed | Code::PartitionEOF) | None => {}
            Some(code) => {
                let (error, mut trouble) = (explain(code, reason), self.trouble());
                if trouble.as_ref().is_none_or(|earlier| earlier.fault <= error.fault) {
                    *trouble = Some(error);
                }
            }
        }
    }
}

impl ConsumerContext for Monitor {}

/// `reason` is librdkafka's text, if it gave any.
pub fn explain(code: Code, reason: &str) -> Error {
    let cause = if reason.is_empty() { meaning(code) } else { tidy(reason) };
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    match code {
        Code::Authentication | Code::SaslAuthenticationFailed | Code::UnsupportedSASLMechanism
            if reason.is_empty() || says(&["Authentication failed", "Unsupported SASL mechanism"]) =>
        {
            Error::lasting(format!("the broker refuses the login: {cause}"))
                .remedy("check `properties.sasl.mechanism`, and the account in `properties.sasl.jaas.config`")
        }
        _ if says(&["certificate verify failed"]) => {
            let broker = cause.split(": ").next().unwrap_or_default();
            Error::lasting(format!("the certificate of the broker {broker} is not trusted, or is for another host"))
                .remedy(
                    "give its authority in `properties.ssl.truststore.location`; \
                 an empty `properties.ssl.endpoint.identification.algorithm` skips the check of the host",
                )
        }
        _ if says(&["alert bad certificate", "alert certificate", "alert unknown ca"]) => {
            let broker = cause.split(": ").next().unwrap_or_default();
            Error::lasting(format!("the broker {broker} wants a client certificate that it trusts"))
                .remedy("give one in `properties.ssl.keystore.location`")
        }
        Code::Authentication | Code::SSL => Error::passing(format!("cannot connect: {cause}")).remedy(PROTOCOL),
        Code::BrokerTransportFailure | Code::BadMessage
            if says(&["APIVERSION_QUERY", "SSL", "SASL", "Disconnected"]) =>
        {
            Error::passing(format!("the broker closed the connection: {cause}")).remedy(PROTOCOL)
        }
        Code::BrokerTransportFailure
        | Code::Resolve
        | Code::AllBrokersDown
        | Code::NetworkException
        | Code::OperationTimedOut
        | Code::TimedOutQueue
        | Code::RequestTimedOut
        | Code::MessageTimedOut => Error::passing(format!("cannot reach a broker: {cause}")).remedy(ADDRESS),
        Code::LeaderNotAvailable
        | Code::NotLeaderForPartition
        | Code::BrokerNotAvailable
        | Code::ReplicaNotAvailable
        | Code::NotEnoughReplicas
        | Code::NotEnoughReplicasAfterAppend
        | Code::KafkaStorageError
        | Code::FencedLeaderEpoch
        | Code::UnknownLeaderEpoch
        | Code::OffsetNotAvailable
        | Code::NotController
        | Code::NotCoordinator
        | Code::CoordinatorNotAvailable
        | Code::CoordinatorLoadInProgress
        | Code::WaitingForCoordinator
        | Code::ConcurrentTransactions
        | Code::UnstableOffsetCommit
        | Code::ThrottlingQuotaExceeded => Error::passing(cause).remedy("check the health of the cluster"),
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => {
            Error::lasting(cause).remedy("give the job's account an ACL for it")
        }
        Code::UnknownMemberId | Code::IllegalGeneration => Error::lasting("other consumers are active in the group")
            .remedy("give the job a `properties.group.id` of its own"),
        Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicOrPartition | Code::UnknownTopicId => {
            Error::new(Fault::Doubtful, cause).remedy("check that the topic exists")
        }
        Code::InvalidTopic => Error::lasting(cause).remedy("name a topic with letters, digits, `.`, `_` and `-`"),
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
            Error::lasting(cause).remedy("raise `properties.max.request.size`, and the topic's `max.message.bytes`")
        }
        _ => Error::new(Fault::Doubtful, cause).remedy("see the broker's log"),
    }
}

/// `Name (Broker: Words)` as `words`.
fn meaning(code: Code) -> String {
    let text = code.to_string();
    let words = text.split_once(": ").map_or(text.as_str(), |(_, words)| words);
    words.strip_suffix(')').unwrap_or(words).to_lowercase()
}

/// `ssl://host:1/bootstrap: cause (after 3ms in state CONNECT)` as `host:1: cause`.
fn tidy(reason: &str) -> String {
    let reason = reason.rsplit_once(" (after ").map_or(reason, |(reason, _)| reason);
    match reason.split_once(": ") {
        Some((broker, cause)) if broker.contains('/') && !broker.contains(' ') => {
            let broker = broker.rsplit("://").next().and_then(|broker| broker.split('/').next()).unwrap_or(broker);
            format!("{broker}: {cause}")
        }
        _ => reason.to_owned(),
    }
}
