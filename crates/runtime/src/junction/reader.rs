//! Running a junction's inputs, saving what they have come to, and sending the output on.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rowtide_core::dimension::Dimension;
use rowtide_core::progress::Position;
use rowtide_core::source::{Audience, Commit, Event, ReadContext, Reader, Source};
use rowtide_core::target::FeedState;
use rowtide_core::{Error, Fault, Result, temporal};
use rowtide_operators::Running;
use rowtide_plan::Circuit;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::hub::{Engine, Hub, InputState};
use super::journal::{Journal, Unsent};
use crate::attempt::{Context, Ready, Setup};
use crate::checkpoint::Checkpoint;
use crate::locked;

/// While rows keep coming, they are gathered for so many times as long as the target took for the last ones. The more
/// there are, the more of them fold into one change.
const GATHERING: u32 = 4;
/// A pause of this part of that time means that no more are coming.
const PAUSE: u32 = 10;
/// How often the inputs' positions are saved while no rows come.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);

pub struct JunctionReader {
    pub circuit: Arc<Circuit>,
    pub dimensions: Vec<Arc<dyn Dimension>>,
    pub longest_delay: Duration,
    pub checkpointed: Arc<Mutex<Option<Position>>>,
    pub journal: Journal,
    pub tenure: OwnedMutexGuard<()>,
    pub hub: Arc<Hub>,
    /// A copy of the inputs would bring all rows that have counted, unless some have been kept on purpose.
    pub mirrors: bool,
    pub inputs: Vec<(Context, Ready)>,
}

#[async_trait]
impl Reader for JunctionReader {
    async fn run(self: Box<Self>, context: ReadContext) -> Result<()> {
        let Self { circuit, dimensions, longest_delay, checkpointed, mut journal, tenure, hub, mirrors, inputs } =
            *self;
        let (state, mut finders) = (journal.open(&context.spill_folder, &circuit, tenure).await?, Vec::new());
        for dimension in &dimensions {
            let finder = dimension.open(context.metrics.clone()).await;
            finders.push(finder.map_err(|error| error.within(dimension.describe()))?);
        }
        let (running, is_batch) = (Running::new(circuit.clone(), state, finders)?, circuit.is_batch);
        *hub.engine.lock().await = Some(Engine { running, journal, is_batch });

        let setup = Setup {
            until_caught_up: context.until_caught_up,
            workers: context.workers,
            copy_lanes: context.copy_lanes.len(),
            shares: 1 + inputs.len(),
            checkpoint_interval: IDLE_INTERVAL,
            folder: context.spill_folder.clone(),
            metrics: context.metrics.clone(),
            stop: context.stop.child_token(),
        };
        let sources = inputs.iter().map(|(input, _)| input.flow.source.clone()).collect();
        let is_copying = !context.backfills.is_empty();
        let mut sender = Sender { hub, circuit, sources, context, checkpointed, is_copying };
        // Where the inputs start is saved before they read, as "latest" would be somewhere else the next time.
        sender.round(false).await?;
        let mut running = JoinSet::new();
        for (mut input, ready) in inputs {
            let setup = setup.clone();
            running.spawn(async move { input.run(ready, &setup).await });
        }
        let ended = CancellationToken::new();
        let inputs = async {
            while let Some(outcome) = running.join_next().await {
                outcome.map_err(Error::internal)??;
            }
            ended.cancel();
            Ok(())
        };
        let outcome = tokio::try_join!(inputs, sender.keep_sending(&ended, longest_delay));
        // Their threads end once they have been told to.
        setup.stop.cancel();
        let keeps_rows =
            |input: &Mutex<InputState>| locked(input).checkpoint.iter().flat_map(feeds).any(|it| it.keeps_rows);
        outcome.map(drop).map_err(|error| match error.fault {
            Fault::Stale if !mirrors || sender.hub.inputs.iter().any(keeps_rows) => {
                Error { fault: Fault::Lasting, ..error }
            }
            _ => error,
        })
    }
}

fn feeds(checkpoint: &Checkpoint) -> impl Iterator<Item = &FeedState> {
    checkpoint.memory.targets.values().flat_map(|target| &target.feeds)
}

struct Sender {
    hub: Arc<Hub>,
    circuit: Arc<Circuit>,
    sources: Vec<Arc<dyn Source>>,
    context: ReadContext,
    checkpointed: Arc<Mutex<Option<Position>>>,
    /// The target waits to hear that it has all rows.
    is_copying: bool,
}

impl Sender {
    async fn keep_sending(&mut self, ended: &CancellationToken, longest_delay: Duration) -> Result<()> {
        let mut took = Duration::ZERO;
        while ended.run_until_cancelled(self.until_due(took, longest_delay)).await.is_some() {
            let began = Instant::now();
            if self.round(false).await? {
                took = began.elapsed();
            }
        }
        // A stop may have come in the middle of an epoch, or of a batch job.
        if self.hub.is_within_epoch() || (self.circuit.is_batch && self.context.stop.is_cancelled()) {
            return Ok(());
        }
        self.round(true).await.map(drop)
    }

    /// `took` is the time that the last rows needed to be saved and committed.
    async fn until_due(&mut self, took: Duration, longest_delay: Duration) {
        if self.circuit.is_batch {
            return std::future::pending().await;
        }
        let (began, gathering) = (Instant::now(), (took * GATHERING).min(longest_delay.saturating_sub(took)));
        self.hub.moved.notified().await;
        loop {
            let due = match *locked(&self.hub.last_rows) {
                None => began + IDLE_INTERVAL,
                Some(_) if *self.hub.is_full.borrow() => return,
                Some(_) if self.hub.is_within_epoch() => began + gathering,
                Some(last) => (began + gathering).min(last + took / PAUSE),
            };
            if due <= Instant::now() {
                return;
            }
            let _ = tokio::time::timeout_at(due.into(), self.hub.moved.notified()).await;
        }
    }

    /// Saves, and has the target commit. Returns whether there was output.
    async fn round(&mut self, is_last: bool) -> Result<bool> {
        let (checkpoints, unsent) = self.save(is_last).await?;
        let made_at = unsent.has_rows().then(|| temporal::now_millis() - self.context.metrics.lag_millis.get() as i64);
        let (stream, table) = (&mut self.context.stream, &self.circuit.output);
        for piece in unsent.pieces.clone() {
            for batch in unsent.read(piece, table).await? {
                // The inputs have counted their own.
                let (batches, sources) = (vec![batch], vec![table.id.clone()]);
                stream.send(Event::Changes { batches, sources, rows: 0, audience: Audience::All }).await;
            }
        }
        if self.is_copying && !checkpoints.iter().flat_map(feeds).any(|feed| feed.stage.takes_chunks()) {
            self.is_copying = false;
            self.context.planner.copied(&table.id);
            stream.send(Event::Copied(table.id.clone())).await;
        }
        stream.send(Event::Commit(Commit { position: unsent.end.clone(), state: None, made_at })).await;
        stream.until_uncommitted_at_most(0).await;
        for (source, checkpoint) in self.sources.iter().zip(&checkpoints) {
            source.checkpointed(&checkpoint.progress.position, is_last).await;
        }
        Ok(unsent.has_rows())
    }

    async fn save(&mut self, is_last: bool) -> Result<(Vec<Checkpoint>, Unsent)> {
        let mut turn = self.hub.engine.lock().await;
        // The input that took it away says why.
        let Some(engine) = turn.as_mut() else { return std::future::pending().await };
        let checkpoints: Vec<_> = self.hub.inputs.iter().filter_map(|input| locked(input).checkpoint.clone()).collect();
        *locked(&self.hub.last_rows) = None;
        if is_last && engine.is_batch {
            engine.running.end()?;
        }
        engine.release().await?;
        let checkpointed = locked(&self.checkpointed).clone();
        let unsent = engine.journal.commit(&checkpoints, checkpointed.as_ref()).await?;
        self.hub.is_full.send_replace(false);
        Ok((checkpoints, unsent))
    }
}
