//! Telling the consumer group where the job stands, for lag monitors and for whoever takes over.
//!
//! Flows of one job may share a group. One that has yet to start would take another's commit for its starting point, and
//! miss messages. So no flow commits while another of this process has been checked but has no checkpoint.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer, ConsumerContext};
use rdkafka::{Offset, TopicPartitionList};

use super::progress::Progress;
use crate::client::Cluster;
use crate::config::Topics;

/// How long the end of a job waits for its last commit.
const PATIENCE: Duration = Duration::from_secs(5);

static UNSTARTED: Mutex<Vec<Weak<String>>> = Mutex::new(Vec::new());

pub struct Group {
    name: String,
    unstarted: Mutex<Option<Arc<String>>>,
    /// The consumer of the attempt under way, if it is to commit.
    cluster: Mutex<Option<Cluster>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Group {
    pub fn new(name: String) -> Self {
        Self { name, unstarted: Mutex::default(), cluster: Mutex::default() }
    }

    /// Keeps the group's offsets as they are until this flow's first checkpoint.
    pub fn hold(&self) {
        let name = Arc::new(self.name.clone());
        lock(&UNSTARTED).push(Arc::downgrade(&name));
        *lock(&self.unstarted) = Some(name);
    }

    pub fn commit_through(&self, cluster: Cluster) {
        *lock(&self.cluster) = Some(cluster);
    }

    /// A failure is only a warning, from the client's monitor.
    pub async fn checkpointed(&self, progress: &Progress, topics: &Topics, is_last: bool) {
        *lock(&self.unstarted) = None;
        let Some(cluster) = (if is_last { lock(&self.cluster).take() } else { lock(&self.cluster).clone() }) else {
            return;
        };
        let mut offsets = TopicPartitionList::new();
        for (name, topic) in progress.topics.iter().filter(|(name, _)| topics.includes(name)) {
            for (number, next) in (0..).zip(&topic.next) {
                let _ = offsets.add_partition(name, number).set_offset(Offset::Offset(*next));
            }
        }
        let is_held = lock(&UNSTARTED).iter().filter_map(Weak::upgrade).any(|name| *name == self.name);
        if is_held || offsets.count() == 0 || (is_last && cluster.monitor().is_alarmed()) {
            return;
        }
        let commit = move |mode| {
            if let failure @ Err(_) = cluster.consumer().commit(&offsets, mode) {
                cluster.monitor().commit_callback(failure, &offsets);
            }
        };
        match is_last {
            true => drop(
                tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(move || commit(CommitMode::Sync))).await,
            ),
            false => commit(CommitMode::Async),
        }
    }
}
