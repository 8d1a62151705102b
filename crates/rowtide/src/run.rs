//! `rowtide run`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rowtide_core::error::Findings;
use rowtide_core::metrics::Metrics;
use rowtide_runtime::{Failure, Flow, Memory, Plan, RunOptions, StateFolder};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::arguments::{JobArguments, RunArguments};
use crate::check;
use crate::job::{Job, Text};
use crate::progress::Progress;

const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
const COPY_LANES: usize = 4;
/// More would only share the same budget of memory in smaller chunks.
const MOST_COPY_LANES: usize = 8;

/// How often the job looks for the request of a `rowtide stop`.
const STOP_POLL: Duration = Duration::from_millis(200);

pub async fn run(arguments: &JobArguments, run: &RunArguments, text: &Text, threads: usize) -> Result<(), Failure> {
    let mut findings = Findings::default();
    let job = crate::job::assemble(arguments, text, &mut findings);
    let Job { mut flows, explained, settings } = job.ok_or(Failure(findings.problems))?;
    check::show(&explained, &checked(&explained).await?, false);
    // A flow that has been checked and never starts would keep a Kafka group from being told.
    drop(explained);
    if flows.is_empty() {
        return Ok(());
    }
    let metrics: Vec<Arc<Metrics>> = flows.iter().map(|_| Arc::default()).collect();
    let mut progress = Progress::start(metrics.clone(), flows.iter().all(|flow| flow.memory == Memory::None));
    settings.name.iter().for_each(|name| tracing::info!("starting {name}"));
    findings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let state = arguments.place.state_folder();
    let _lock = state.lock()?;
    if let Some(savepoint) = &run.from_savepoint {
        restore(&state, &StateFolder(savepoint.clone()), &mut flows, text).await?;
    }
    state.assign(&mut flows).await?;
    for flow in flows.iter().filter(|flow| flow.memory == Memory::None) {
        state.forget(flow)?;
    }
    // Each flow checks itself, but none should write before a new one has passed.
    if flows.len() > 1 && flows.iter().any(|flow| flow.fresh || !flow.state_folder.exists()) {
        checked(&flows).await?;
    }
    for flow in &flows {
        state.label(flow).await?;
    }
    let options = RunOptions {
        until_caught_up: run.until_caught_up,
        workers: run.workers.map_or(threads, usize::from),
        copy_lanes: settings.parallelism.unwrap_or(COPY_LANES).min(MOST_COPY_LANES),
        checkpoint_interval: settings
            .checkpoint_interval
            .map_or(CHECKPOINT_INTERVAL, |longest| longest.min(CHECKPOINT_INTERVAL)),
        flows: flows.len(),
        turn: Arc::default(),
    };
    let stop = CancellationToken::new();
    let signals = [SignalKind::interrupt(), SignalKind::terminate()].map(signal);
    let [Ok(mut interrupt), Ok(mut terminate)] = signals else {
        return Err(rowtide_core::Error::internal("cannot listen for signals").into());
    };
    // One flow's failure ends the others.
    let ending = stop.child_token();
    let one = async |(flow, metrics): (Arc<Flow>, Arc<Metrics>)| {
        rowtide_runtime::run(&flow, &options, metrics, ending.clone()).await.inspect_err(|_| ending.cancel())?;
        let is_over = flow.memory == Memory::None || (flow.memory == Memory::UntilTheEnd && !ending.is_cancelled());
        if is_over { state.forget(&flow).map_err(Failure::from) } else { Ok(()) }
    };
    let mut all = std::pin::pin!(join_all(flows.into_iter().map(Arc::new).zip(metrics).map(one)));
    let mut polls = tokio::time::interval(STOP_POLL);
    let outcome = loop {
        tokio::select! {
            outcomes = &mut all => break outcomes.into_iter().collect::<Result<(), _>>(),
            () = progress.tick() => continue,
            _ = polls.tick() => if stop.is_cancelled() || !state.is_asked_to_stop() { continue },
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        if stop.is_cancelled() {
            tracing::warn!("stopping at once; the next start resumes from what is committed");
            std::process::exit(1);
        }
        tracing::info!("stopping");
        stop.cancel();
    };
    progress.finish(outcome.is_ok().then_some(if stop.is_cancelled() { "stopped" } else { "caught up" }));
    outcome
}

/// The job's own state stays unless it can go on from the savepoint.
async fn restore(state: &StateFolder, savepoint: &StateFolder, flows: &mut [Flow], text: &Text) -> Result<(), Failure> {
    savepoint.check_savepoint(text.is_sql).await?;
    flows.iter_mut().for_each(|flow| flow.state_folder.clone_from(&savepoint.0));
    savepoint.assign(flows).await?;
    let place = format!("cannot resume from {}", savepoint.0.display());
    let within = |Failure(errors)| Failure(errors.into_iter().map(|error| error.within(&place)).collect());
    checked(flows).await.map_err(within)?;
    flows.iter_mut().for_each(|flow| flow.state_folder.clone_from(&state.0));
    Ok(state.restore(savepoint).await?)
}

async fn checked(flows: &[Flow]) -> Result<Vec<Plan>, Failure> {
    let mut findings = Findings::default();
    let plans = check::plan(flows, &mut findings).await;
    if findings.problems.is_empty() { Ok(plans) } else { Err(Failure(findings.problems)) }
}
