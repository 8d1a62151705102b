//! One attempt at a job: from finding out where it stands to the end of its dataflow.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rowtide_core::error::Findings;
use rowtide_core::lane::{Gate, Lane};
use rowtide_core::metrics::Metrics;
use rowtide_core::progress::{Backfill, Memory};
use rowtide_core::sink::{Fresh, Identity, Session};
use rowtide_core::source::{Opened, ReadContext, Survey};
use rowtide_core::target::Target;
use rowtide_core::{Error, Result};
use rowtide_operators::Router;
use rowtide_plan::Layout;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::check::LaidOut;
use crate::checkpoint::{Checkpoint, Progress, Store, Tracker};
use crate::dataflow::Dataflow;
use crate::junction::Port;
use crate::planner::LivePlan;
use crate::{Flow, check, delivery};

/// The budget of bytes in flight: the stream's share, and what the copy lanes divide among them.
const STREAM_BYTES: usize = 24 << 20;
const COPY_BYTES: usize = 48 << 20;
/// With smaller shares, a lane would hold just one batch.
const MOST_SHARES: usize = 4;
/// How long a stop waits for the source to reach the end of a transaction, and the sink to commit it.
const GRACE: Duration = Duration::from_secs(5);

/// Where a flow's checkpoint is saved.
pub enum Keeper {
    Store(Box<Store>),
    /// With the state of the query that the flow feeds.
    Junction(Port),
}

/// What an attempt runs with.
#[derive(Clone)]
pub struct Setup {
    pub until_caught_up: bool,
    pub workers: usize,
    pub copy_lanes: usize,
    /// How many share the budget of memory.
    pub shares: usize,
    pub checkpoint_interval: Duration,
    pub folder: PathBuf,
    pub metrics: Arc<Metrics>,
    pub stop: CancellationToken,
}

/// What lasts from one attempt to the next.
pub struct Context {
    pub flow: Arc<Flow>,
    keeper: Keeper,
    identity: Identity,
    checkpoint: Option<Checkpoint>,
    fresh: Option<Fresh>,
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

impl Ready {
    pub fn survey(&self) -> &Survey {
        &self.opened.survey
    }

    pub fn tables_to_copy(&self) -> usize {
        self.layout.copying().len()
    }
}

impl Keeper {
    async fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        match self {
            Self::Store(store) => return store.save(checkpoint).await,
            Self::Junction(port) => port.advance(checkpoint),
        }
        Ok(())
    }
}

impl Context {
    pub fn new(flow: Arc<Flow>, keeper: Keeper, checkpoint: Option<Checkpoint>, fresh: Option<Fresh>) -> Self {
        let new_id = || Uuid::new_v4().simple().to_string();
        let job = checkpoint.as_ref().map_or_else(new_id, |saved| saved.progress.job.clone());
        let identity = Identity { job, process: new_id(), fence: None };
        Self { flow, keeper, identity, checkpoint, fresh, chunks_committed: 0 }
    }

    /// Goes on as a run with `--fresh` would.
    pub fn start_over(self) -> Self {
        Self::new(self.flow, self.keeper, None, Some(Fresh { predecessor: Some(self.identity.job) }))
    }

    async fn open_sink(&mut self) -> Result<Arc<dyn Session>> {
        let session =
            self.flow.sink.open(&self.identity).await.map_err(|error| error.within(self.flow.sink.describe()))?;
        self.identity.fence = session.marker().map(|marker| marker.fence);
        Ok(session)
    }

    /// A first run writes nothing until every check has passed. A later one fences first, so that the marker it reads
    /// can no longer move. `None` if there are problems.
    pub async fn prepare(&mut self, findings: &mut Findings) -> Result<Option<Ready>> {
        let flow = &*self.flow.clone();
        let (mut session, mut resume) = (None, None);
        if let Some(saved) = self.checkpoint.clone() {
            let marker = session.insert(self.open_sink().await?).marker();
            resume = Some(check::resume(flow, &saved, marker.map(|marker| marker.position))?);
        }
        let opened = flow.source.open(resume, findings).await.map_err(|error| error.within(flow.source.describe()))?;
        let Some(opened) = opened else { return Ok(None) };
        let fresh = self.checkpoint.as_ref().map_or(self.fresh.clone(), |saved| saved.progress.fresh.clone());
        let (recalled, _) = check::recall(flow, self.checkpoint.as_ref(), fresh.as_ref()).await?;
        let LaidOut { layout, amendment, .. } =
            check::lay_out(flow, &opened.survey, &recalled, Some(&self.identity.job), fresh.as_ref(), findings).await?;
        if !findings.problems.is_empty() {
            return Ok(None);
        }

        let marker = session.as_ref().and_then(|session| session.marker()?.position);
        let mut checkpoint = Checkpoint {
            progress: Progress { job: self.identity.job.clone(), fresh, position: opened.position.clone(), marker },
            source: opened.state.clone(),
            memory: self.checkpoint.as_ref().map(|saved| saved.memory.clone()).unwrap_or_default(),
        };
        self.keeper.save(&checkpoint).await?;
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
        self.keeper.save(&checkpoint).await?;
        self.checkpoint = Some(checkpoint.clone());
        Ok(Some(Ready { opened, layout, session, checkpoint, targets: amendment.targets, memory }))
    }

    pub async fn run(
        &mut self,
        Ready { opened, layout, session, checkpoint, targets, mut memory }: Ready,
        setup: &Setup,
    ) -> Result<()> {
        let (flow, survey) = (&*self.flow, opened.survey);
        let backfill = |(table, has_bystanders)| {
            let chunks = memory.chunks.remove(&table).unwrap_or_default();
            (table, Backfill { chunks, has_bystanders })
        };
        let backfills: BTreeMap<_, _> = layout.copying().into_iter().map(backfill).collect();
        setup.metrics.tables_copying.add(backfills.len() as u64);
        let (source, sink) = (flow.source.describe(), flow.sink.describe());

        let copy_share = COPY_BYTES / setup.copy_lanes.max(2);
        let shares = [STREAM_BYTES].into_iter().chain(std::iter::repeat_n(copy_share, setup.copy_lanes));
        let port = if let Keeper::Junction(port) = &self.keeper { Some(port.clone()) } else { None };
        let tracker = Arc::new(Tracker::new(checkpoint, port));
        let shared = Arc::new(delivery::Shared {
            session,
            gates: shares.map(|bytes| Arc::new(Gate::new(bytes / setup.shares.clamp(1, MOST_SHARES)))).collect(),
            tracker: tracker.clone(),
            metrics: setup.metrics.clone(),
            rules: flow.rules.clone(),
            survey,
            spill_folder: setup.folder.clone(),
            chunks_committed: Default::default(),
        });
        let mut writers = JoinSet::new();
        let (rules, copies, metrics) = (flow.rules.clone(), shared.survey.copies, setup.metrics.clone());
        let router = move || Router::new(rules.clone(), copies, &targets, metrics.clone());
        let (dataflow, outlet) = Dataflow::start(setup.workers, router, delivery::start(&shared, &mut writers))?;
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
                metrics: setup.metrics.clone(),
            }),
            until_caught_up: setup.until_caught_up,
            stop: setup.stop.clone(),
            workers: setup.workers,
            spill_folder: setup.folder.clone(),
            metrics: setup.metrics.clone(),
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
        let keep_saved = async {
            let Keeper::Store(store) = &self.keeper else { return std::future::pending().await };
            tracker.keep_saved(store, &*flow.source, setup.checkpoint_interval).await
        };
        let outcome = tokio::select! {
            outcome = to_the_end => outcome,
            error = keep_saved => Err(error),
            () = async { setup.stop.cancelled().await; tokio::time::sleep(GRACE).await } => Ok(()),
        };
        reader.shutdown().await;
        writers.shutdown().await;
        let finished = dataflow.finish().await;

        self.chunks_committed += shared.chunks_committed.get();
        let last = self.checkpoint.insert(tracker.current());
        let Keeper::Store(store) = &self.keeper else { return finished.and(outcome) };
        let saved = store.save(last).await;
        if saved.is_ok() {
            flow.source.checkpointed(&last.progress.position, true).await;
        }
        finished.and(outcome).and(saved)
    }
}
