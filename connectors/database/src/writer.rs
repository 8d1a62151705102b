//! Writing one transaction after another.
//!
//! Changes gather up to a size, are folded, and go into the open transaction. Large steps go by the connection's bulk
//! path. Small ones gather as statements, so that a small epoch is one round trip and its COMMIT.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use rowtide_core::change::Cascade;
use rowtide_core::sink::{Claim, Mark, OWN_TABLE_PREFIX, Phase, Writer};
use rowtide_core::target::{Fate, Feed, Target};
use rowtide_core::{Batch, Error, Result, TableId};

use crate::alter::Alterer;
use crate::blame::{Suspect, blame};
use crate::cascade::{Cascader, Statements};
use crate::fit::fit;
use crate::marker::fenced;
use crate::prepare::Preparation;
use crate::removals::Removals;
use crate::shared::{Bound, Shared};
use crate::statements::row_statements;
use crate::watchdog::watched;
use crate::{Connection, Destination, Failure, Operation, Outcome, Rows, chunk_tags, fold};

/// A chunk's rows gain nothing from waiting for one another. Changes do: the more there are, the more fold away.
const COPY_BYTES: usize = 4 << 20;
const STREAM_BYTES: usize = 16 << 20;
const SCRIPT_BYTES: usize = 256 << 10;

pub struct DatabaseWriter {
    shared: Arc<Shared>,
    connection: Box<dyn Connection>,
    pending: BTreeMap<TableId, Vec<Batch>>,
    pending_bytes: usize,
    phase: Phase,
    in_transaction: bool,
    script: Vec<u8>,
    /// The rows that a failure of the next round trip could be due to.
    suspects: Vec<Suspect>,
    /// By target, and by the columns that its rows are found by.
    removals: BTreeMap<(TableId, Vec<usize>), Removals>,
    after_commit: Vec<String>,
    /// The id that the next chunk will be recorded under.
    chunk: String,
}

impl DatabaseWriter {
    pub fn new(shared: Arc<Shared>, connection: Box<dyn Connection>) -> Self {
        Self {
            shared,
            connection,
            pending: BTreeMap::new(),
            pending_bytes: 0,
            phase: Phase::Stream,
            in_transaction: false,
            script: Vec::new(),
            suspects: Vec::new(),
            removals: BTreeMap::new(),
            after_commit: Vec::new(),
            chunk: chunk_tags::new_id(),
        }
    }

    fn queue(&mut self, statements: &str) {
        if !std::mem::replace(&mut self.in_transaction, true) {
            self.script.extend_from_slice(self.shared.dialect.begin().as_bytes());
            self.script.push(b';');
        }
        self.script.extend_from_slice(statements.as_bytes());
    }

    /// Sends the queued statements, and returns how many rows the last one matched.
    async fn send(&mut self) -> Outcome<u64> {
        if self.script.is_empty() {
            return Ok(0);
        }
        let script = String::from_utf8(std::mem::take(&mut self.script)).map_err(Error::internal)?;
        let activity = self.connection.activity_query();
        let matched = watched(&*self.shared.database, activity, self.connection.execute(&script)).await?;
        self.suspects.clear();
        Ok(matched)
    }

    async fn flush(&mut self) -> Outcome {
        self.pending_bytes = 0;
        self.shared.markers.check_fence(&mut *self.connection, self.shared.marker.fence).await?;
        for (target, batches) in std::mem::take(&mut self.pending) {
            let bound = self.shared.bound(&target)?;
            let Bound { destination, seen, .. } = &*bound;
            let seen = seen.as_ref().map(|seen| chunk_tags::tagged(seen, self.phase, &self.chunk));
            let fit = |batch| fit(batch, destination, &*self.shared.dialect, self.shared.zone.as_ref());
            let (before, after) = destination.existing.guard.unwrap_or_default();
            let steps = fold::steps(batches.into_iter().map(fit).collect::<Result<_>>()?, &bound, self.phase)?;
            self.queue(before);
            for (mut operation, batches) in steps {
                let suspect = || Suspect { bound: bound.clone(), batches: batches.clone(), operation };
                if destination.key.is_empty() && operation == Operation::Delete {
                    for batches in batches.chunk_by(|a, b| Arc::ptr_eq(a.table(), b.table())) {
                        self.stage_removals(&target, batches, suspect()).await?;
                    }
                    continue;
                }
                // A row is never in its table without its key among those seen.
                let (seen_first, seen_last) =
                    if operation == Operation::Delete { (None, seen.as_ref()) } else { (seen.as_ref(), None) };
                let suspect = suspect();
                if let Some(seen) = seen_first {
                    self.apply(operation, seen, &batches, suspect.clone()).await?;
                }
                if seen.is_some() && operation == Operation::Insert {
                    operation = Operation::Upsert;
                }
                if !destination.unique && matches!(operation, Operation::Add | Operation::Upsert) {
                    self.apply(Operation::Delete, destination, &batches, suspect.clone()).await?;
                    operation = Operation::Insert;
                }
                for table in [destination].into_iter().chain(seen_last) {
                    self.apply(operation, table, &batches, suspect.clone()).await?;
                }
            }
            self.queue(after);
        }
        Ok(())
    }

    async fn stage_removals(&mut self, target: &TableId, batches: &[Batch], suspect: Suspect) -> Outcome {
        let table = Removals::steady_part(&suspect.bound.destination, &batches[0]);
        if table.slots.is_empty() {
            return Err(Error::lasting(format!("{target} has no column by which a deleted row could be found"))
                .remedy("project a column of the source")
                .into());
        }
        let target = (target.clone(), table.slots.iter().map(|slot| slot.input).collect());
        let mut removals = match self.removals.remove(&target) {
            Some(removals) => removals,
            None => {
                self.send().await?;
                let name = format!("{OWN_TABLE_PREFIX}removed_{}", self.removals.len());
                let stage = self.connection.create_stage(&name, &table).await?;
                Removals::new(&suspect.bound, table, stage)
            }
        };
        removals.note(batches);
        self.apply(Operation::Insert, &removals.stage, batches, suspect).await?;
        self.removals.insert(target, removals);
        Ok(())
    }

    async fn remove_staged(&mut self) -> Outcome {
        for removals in std::mem::take(&mut self.removals).into_values() {
            let destination = &removals.table;
            let (before, after) = destination.existing.guard.unwrap_or_default();
            self.queue(before);
            self.send().await?;
            let activity = self.connection.activity_query();
            watched(
                &*self.shared.database,
                activity,
                self.connection.remove(&removals.stage.name, destination, &removals.candidates()),
            )
            .await?;
            self.queue(after);
        }
        Ok(())
    }

    async fn apply(
        &mut self,
        operation: Operation,
        destination: &Destination,
        batches: &[Batch],
        suspect: Suspect,
    ) -> Outcome {
        // A table with no index on its key may have NULL there, which only a statement of its own finds.
        let has_null = |batch: &Batch| destination.key_slots().any(|slot| batch.columns()[slot.input].null_count() > 0);
        let finds_null = operation == Operation::Delete && batches.iter().any(has_null);
        if !finds_null && self.connection.loads(operation, destination, batches) {
            self.send().await?;
            self.suspects.push(suspect);
            let activity = self.connection.activity_query();
            watched(&*self.shared.database, activity, self.connection.load(operation, destination, batches)).await?;
            self.suspects.clear();
            return Ok(());
        }
        let dialect = self.shared.dialect.clone();
        for (statement, rows) in row_statements(&*dialect, operation, destination, batches) {
            self.script.extend(statement);
            self.suspects.push(Suspect { bound: suspect.bound.clone(), batches: vec![rows], ..suspect });
            if self.script.len() >= SCRIPT_BYTES {
                self.send().await?;
            }
        }
        Ok(())
    }

    async fn commit_with(&mut self, mark: Mark<'_>) -> Outcome {
        self.flush().await?;
        self.remove_staged().await?;
        let (markers, fence) = (&self.shared.markers, self.shared.marker.fence);
        self.queue(&match mark {
            Mark::Epoch(position) => markers.hold(fence, Some(position)),
            Mark::Chunk(source, record) => markers.add_chunk(source, &self.chunk, record) + &markers.hold(fence, None),
        });
        self.chunk = chunk_tags::new_id();
        if self.send().await? != 1 {
            return Err(fenced().into());
        }
        self.in_transaction = false;
        for statement in ["COMMIT".to_owned()].into_iter().chain(std::mem::take(&mut self.after_commit)) {
            self.script = statement.into_bytes();
            self.send().await?;
        }
        Ok(())
    }

    /// Carries out an amendment that leaves the tables and their records as they are.
    async fn set_values(&mut self, claim: Claim<'_>) -> Result<()> {
        for target in claim.targets.iter().filter(|target| target.has_steps()) {
            let bound = self.shared.bound(&target.table.id)?;
            let Destination { name, existing, .. } = &bound.destination;
            let (shared, connection) = (&*self.shared, &mut *self.connection);
            Alterer { shared, connection, target, name, existing, shape: None }.alter(claim.tolerant).await?;
        }
        Ok(())
    }

    async fn explain(&mut self, outcome: Outcome) -> Result<()> {
        match outcome {
            Ok(()) => Ok(()),
            Err(Failure { error, refusal: None }) => Err(error),
            Err(Failure { error, refusal: Some(refusal) }) => {
                Err(blame(&mut *self.connection, error, refusal, &self.suspects).await)
            }
        }
    }
}

#[async_trait]
impl Statements for DatabaseWriter {
    async fn execute(&mut self, statement: String) -> Outcome {
        self.queue(&statement);
        if self.script.len() >= SCRIPT_BYTES { self.send().await.map(drop) } else { Ok(()) }
    }

    async fn query(&mut self, query: String) -> Outcome<Rows> {
        self.queue("");
        self.send().await?;
        let activity = self.connection.activity_query();
        watched(&*self.shared.database, activity, async { Ok(self.connection.query(&query).await?) }).await
    }
}

#[async_trait]
impl Writer for DatabaseWriter {
    async fn write(&mut self, batches: Vec<Batch>, phase: Phase) -> Result<()> {
        self.phase = phase;
        for batch in batches {
            self.pending_bytes += batch.bytes();
            self.pending.entry(batch.table().id.clone()).or_default().push(batch);
        }
        if self.pending_bytes < if phase == Phase::Copy { COPY_BYTES } else { STREAM_BYTES } {
            return Ok(());
        }
        let outcome = self.flush().await;
        self.explain(outcome).await
    }

    async fn amend(&mut self, claim: Claim<'_>) -> Result<()> {
        let shared = self.shared.clone();
        if claim.targets.iter().all(|target| target.is_excerpt) {
            return self.set_values(claim).await;
        }
        let mut ledger = shared.ledger.lock().await;
        // Other jobs matter only where this one takes a table over, or removes its rows.
        let takes_over = |target: &Target| {
            let placed = |feed: &Feed| ledger.records.get(&feed.state.source)?.placement(&target.table.id);
            let is_settled = |feed: &Feed| !feed.restarts && placed(feed).is_some_and(|it| it.state == feed.state);
            target.fate != Fate::Stays || !target.feeds.iter().all(is_settled)
        };
        ledger.others = match claim.targets.iter().any(takes_over) {
            true => shared.markers.others(&mut *self.connection).await?,
            false => Vec::new(),
        };
        let [mut script, shapes] =
            Preparation { shared: &shared, connection: &mut *self.connection, claim, starts: false }
                .run(&mut ledger)
                .await?;
        shared.markers.check_fence(&mut *self.connection, shared.marker.fence).await?;
        // A shape that lags behind the marker is caught up like an edit of the job. One ahead of it would be undone.
        let place = if shared.dialect.has_transactions() { &mut script } else { &mut self.after_commit };
        place.extend(shapes);
        for statement in script {
            self.execute(statement).await?;
        }
        Ok(())
    }

    async fn cascade(&mut self, cascade: Cascade) -> Result<()> {
        let outcome = async {
            self.flush().await?;
            self.remove_staged().await?;
            Cascader { shared: &self.shared.clone(), statements: self }.run(&cascade).await
        };
        let outcome = outcome.await;
        self.explain(outcome).await
    }

    async fn copied(&mut self, source: &TableId) -> Result<()> {
        let outcome = self.flush().await;
        self.explain(outcome).await?;
        let (script, afterwards) = self.shared.copied(source).await;
        self.queue(&script);
        self.after_commit.extend(afterwards);
        Ok(())
    }

    async fn commit(&mut self, mark: Mark<'_>) -> Result<()> {
        let outcome = self.commit_with(mark).await;
        self.explain(outcome).await
    }
}
