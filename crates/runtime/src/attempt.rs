//! One attempt at a job: from finding out where it stands to the end of its dataflow.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rowtide_core::error::Findings;
use rowtide_core::lane::{Gate, Lane};
use rowtide_core::metrics::Metrics;
use rowtide_core::progress::{Backfill, Memory};
use rowtide_core::sink::{Fresh, Identity, Session};
use rowtide_core::source::{Opened, ReadContext};
use rowtide_core::target::Target;
use rowtide_core::{Error, Result};
use rowtide_operators::Router;
use rowtide_plan::Layout;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::check::LaidOut;
use crate::checkpoint::{Checkpoint, Progress, Store, Tracker};
use crate::dataflow::Dataflow;
use crate::planner::LivePlan;
use crate::{Failure, Flow, RunOptions, check, delivery};

/// The budget of bytes in flight: the stream's share, and what the copy lanes divide among them.
const STREAM_BYTES: usize = 24 << 20;
const COPY_BYTES: usize = 48 << 20;
/// With smaller shares, a lane would hold just one batch.
const MOST_SHARES: usize = 4;
/// How long a stop waits for the source to reach the end of a transaction, and the sink to commit it.
const GRACE: Duration = Duration::from_secs(5);

/// What lasts from one attempt to the next.
pub struct Context<'a> {
    pub flow: &'a Flow,
    pub options: &'a RunOptions,
    pub store: Store,
    pub metrics: Arc<Metrics>,
    pub stop: CancellationToken,
    pub identity: Identity,
    pub checkpoint: Option<Checkpoint>,
    pub fresh: Option<Fresh>,
    /// The job has got as far as running, in this process.
    pub has_run: bool,
    pub chunks_committed: u64,
}

pub struct Ready {
    opened: Opened,
    layout: Layout,
    session: Arc<dyn Session>,
    checkpoint: Checkpoint,
    targets: Vec<Target>,
    memory: Memory,
}

impl Context<'_> {
    async fn open_sink(&mut self) -> Result<Arc<dyn Session>> {
        let session =
            self.flow.sink.open(&self.identity).await.map_err(|error| error.within(self.flow.sink.describe()))?;
        self.identity.fence = session.marker().map(|marker| marker.fence);
        Ok(session)
    }

    /// A first run writes nothing until every check has passed. A later one fences first, so that the marker it reads
    /// can no longer move.
    pub async fn prepare(&mut self) -> Result<Ready, Failure> {
        let flow = self.flow;
        let (mut session, mut resume) = (None, None);
        if let Some(saved) = self.checkpoint.clone() {
            let marker = session.insert(self.open_sink().await?).marker();
            resume = Some(check::resume(flow, &saved, marker.map(|marker| marker.position))?);
        }
        let mut findings = Findings::default();
        let opened =
            flow.source.open(resume, &mut findings).await.map_err(|error| error.within(flow.source.describe()))?;
        let Some(opened) = opened else { return Err(Failure(findings.problems)) };
        let fresh = self.checkpoint.as_ref().map_or(self.fresh.clone(), |saved| saved.progress.fresh.clone());
        let (recalled, _) = check::recall(flow, self.checkpoint.as_ref(), fresh.as_ref()).await?;
        let LaidOut { layout, amendment, .. } =
            check::lay_out(flow, &opened.survey, &recalled, Some(&self.identity.job), fresh.as_ref(), &mut findings)
                .await?;
        if !self.has_run {
            findings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        if !findings.problems.is_empty() {
            return Err(Failure(findings.problems));
        }

        let marker = session.as_ref().and_then(|session| session.marker()?.position);
        let mut checkpoint = Checkpoint {
            progress: Progress { job: self.identity.job.clone(), fresh, position: opened.position.clone(), marker },
            source: opened.state.clone(),
            memory: self.checkpoint.as_ref().map(|saved| saved.memory.clone()).unwrap_or_default(),
        };
        self.store.save(&checkpoint).await?;
        self.checkpoint = Some(checkpoint.clone());

        let session = match session {
            Some(session) => session,
            None => self.open_sink().await?,
        };
        let claim = crate::claim(&flow.rules, &opened.survey, &amendment.targets, checkpoint.progress.fresh.as_ref());
        session.start(claim, &opened.position).await.map_err(|error| error.within(flow.sink.describe()))?;
        let mut memory = recalled.memory;
        memory.amend(&amendment);
        checkpoint.progress.fresh = None;
        match session.marker() {
            Some(_) => checkpoint.progress.marker = Some(opened.position.clone()),
            None => checkpoint.memory = Arc::new(memory.clone()),
        }
        self.store.save(&checkpoint).await?;
        self.checkpoint = Some(checkpoint.clone());
        Ok(Ready { opened, layout, session, checkpoint, targets: amendment.targets, memory })
    }

    pub async fn run(
        &mut self,
        Ready { opened, layout, session, checkpoint, targets, mut memory }: Ready,
    ) -> Result<()> {
        let (flow, survey) = (self.flow, opened.survey);
        let backfill = |(table, has_bystanders)| {
            let chunks = memory.chunks.remove(&table).unwrap_or_default();
            (table, Backfill { chunks, has_bystanders })
        };
        let backfills: BTreeMap<_, _> = layout.copying().into_iter().map(backfill).collect();
        let to_copy = backfills.len();
        self.metrics.tables_copying.set(to_copy as u64);
        let (tables, source, sink) = (survey.tables.len(), flow.source.describe(), flow.sink.describe());
        tracing::info!(
            "following {tables} table{} from {source} into {sink}; {to_copy} to copy",
            if tables == 1 { "" } else { "s" }
        );
        self.has_run = true;

        let copy_share = COPY_BYTES / self.options.copy_lanes.max(2);
        let shares = [STREAM_BYTES].into_iter().chain(std::iter::repeat_n(copy_share, self.options.copy_lanes));
        let tracker = Arc::new(Tracker::new(checkpoint));
        let shared = Arc::new(delivery::Shared {
            session,
            gates: shares.map(|bytes| Arc::new(Gate::new(bytes / self.options.flows.clamp(1, MOST_SHARES)))).collect(),
            tracker: tracker.clone(),
            metrics: self.metrics.clone(),
            rules: flow.rules.clone(),
            survey,
            spill_folder: flow.state_folder.clone(),
            chunks_committed: Default::default(),
        });
        let mut writers = JoinSet::new();
        let (rules, copies, metrics) = (flow.rules.clone(), shared.survey.copies, self.metrics.clone());
        let router = move || Router::new(rules.clone(), copies, &targets, metrics.clone());
        let (dataflow, outlet) = Dataflow::start(self.options.workers, router, delivery::start(&shared, &mut writers))?;
        let mut lanes: Vec<_> = shared
            .gates
            .iter()
            .enumerate()
            .map(|(index, gate)| Lane::new(index, gate.clone(), outlet.clone()))
            .collect();
        drop(outlet);
        let mut reader = JoinSet::new();
        reader.spawn(opened.reader.run(ReadContext {
            stream: lanes.remove(0),
            copy_lanes: lanes,
            backfills,
            planner: Box::new(LivePlan {
                layout,
                source: flow.source.clone(),
                session: shared.session.clone(),
                metrics: self.metrics.clone(),
            }),
            until_caught_up: self.options.until_caught_up,
            stop: self.stop.clone(),
            workers: self.options.workers,
            spill_folder: flow.state_folder.clone(),
            metrics: self.metrics.clone(),
        }));

        // The writers end after the reader, having committed every whole epoch that it sent, even if it failed.
        let to_the_end = async {
            while let Some(ended) = writers.join_next().await {
                ended.map_err(Error::internal)?.map_err(|error| error.within(&sink))?;
            }
            let read = tokio::time::timeout(GRACE, reader.join_next())
                .await
                .map_err(|_| Error::internal("the dataflow ended early"))?;
            read.transpose().map_err(Error::internal)?.unwrap_or(Ok(())).map_err(|error| error.within(&source))
        };
        let outcome = tokio::select! {
            outcome = to_the_end => outcome,
            error = tracker.keep_saved(&self.store, &*flow.source, self.options.checkpoint_interval) => Err(error),
            () = async { self.stop.cancelled().await; tokio::time::sleep(GRACE).await } => Ok(()),
        };
        reader.shutdown().await;
        writers.shutdown().await;
        let finished = dataflow.finish().await;

        self.chunks_committed += shared.chunks_committed.get();
        let last = self.checkpoint.insert(tracker.current());
        let saved = self.store.save(last).await;
        if saved.is_ok() {
            flow.source.checkpointed(&last.progress.position, true).await;
        }
        finished.and(outcome).and(saved)
    }
}
