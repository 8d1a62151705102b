//! Telling the consumer group where the job stands, for lag monitors and for whoever takes over.
//!
//! Flows of one job may share a group. One that has yet to start would take another's commit for its starting point, and
//! miss messages. So no flow commits while another of this process has been checked but has no checkpoint.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use rowtide_core::progress::Position;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::progress::Progress;
use crate::client::Cluster;
use crate::config::Config;

/// Checkpoints may come hundreds of times a second, and each commit is a write at the broker.
const INTERVAL: Duration = Duration::from_secs(1);
/// How long the end of a job waits for its last commit.
const PATIENCE: Duration = Duration::from_secs(5);

static UNSTARTED: Mutex<Vec<Weak<String>>> = Mutex::new(Vec::new());

#[derive(Default)]
pub struct Group {
    unstarted: Mutex<Option<Arc<String>>>,
    /// The one under way, if it is to commit.
    attempt: Mutex<Option<Attempt>>,
}

struct Attempt {
    committer: Committer,
    latest: watch::Sender<Position>,
    _task: JoinSet<()>,
}

#[derive(Clone)]
struct Committer {
    config: Arc<Config>,
    cluster: Cluster,
    has_warned: Arc<AtomicBool>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Group {
    /// Keeps the group's offsets as they are until this flow's first checkpoint.
    pub fn hold(&self, name: &str) {
        let name = Arc::new(name.to_owned());
        lock(&UNSTARTED).push(Arc::downgrade(&name));
        *lock(&self.unstarted) = Some(name);
    }

    pub fn commit_through(&self, config: Arc<Config>, cluster: Cluster) {
        let (committer, (latest, positions)) =
            (Committer { config, cluster, has_warned: Arc::default() }, watch::channel(Position(String::new())));
        let mut task = JoinSet::new();
        task.spawn(committer.clone().keep_up(positions));
        *lock(&self.attempt) = Some(Attempt { committer, latest, _task: task });
    }

    pub async fn checkpointed(&self, position: &Position, is_last: bool) {
        *lock(&self.unstarted) = None;
        if !is_last {
            let attempt = lock(&self.attempt);
            if let Some(attempt) = attempt.as_ref().filter(|attempt| *attempt.latest.borrow() != *position) {
                attempt.latest.send_replace(position.clone());
            }
            return;
        }
        let committer = lock(&self.attempt).take().map(|attempt| attempt.committer);
        if let Some(committer) = committer.filter(|it| !it.is_held() && !it.cluster.monitor().is_alarmed()) {
            let _ = tokio::time::timeout(PATIENCE, committer.commit(position)).await;
        }
    }
}

impl Committer {
    async fn keep_up(self, mut positions: watch::Receiver<Position>) {
        while positions.changed().await.is_ok() {
            while self.is_held() {
                tokio::time::sleep(INTERVAL).await;
            }
            let position = positions.borrow_and_update().clone();
            self.commit(&position).await;
            tokio::time::sleep(INTERVAL).await;
        }
    }

    fn is_held(&self) -> bool {
        let group = self.config.properties.consumer.group.as_ref();
        lock(&UNSTARTED).iter().filter_map(Weak::upgrade).any(|name| Some(&*name) == group)
    }

    /// A failure is only a warning, which is not repeated until a commit has succeeded.
    async fn commit(&self, position: &Position) {
        let Ok(progress) = Progress::parse(position) else { return };
        let mut offsets = TopicPartitionList::new();
        for (name, topic) in progress.topics.iter().filter(|(name, _)| self.config.topics.includes(name)) {
            for (number, next) in (0..).zip(&topic.next) {
                let _ = offsets.add_partition(name, number).set_offset(Offset::Offset(*next));
            }
        }
        if offsets.count() == 0 {
            return;
        }
        let cluster = self.cluster.clone();
        let commit =
            move || cluster.consumer().commit(&offsets, CommitMode::Sync).map_err(|it| cluster.monitor().explain(&it));
        let outcome = super::blocking(commit).await;
        if let (false, Err(cause)) = (self.has_warned.swap(outcome.is_err(), Relaxed), outcome) {
            tracing::warn!(
                "cannot commit offsets to the group: {cause}; the job has its own, but lag monitors will be behind"
            );
        }
    }
}
