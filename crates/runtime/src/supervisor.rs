//! Trying again after faults that pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use rowtide_core::Fault;
use rowtide_core::error::Findings;
use rowtide_core::metrics::Metrics;
use rowtide_core::sink::Fidelity;
use tokio_util::sync::CancellationToken;

use crate::attempt::{Context, Keeper, Ready, Setup};
use crate::checkpoint::Store;
use crate::{Failure, Flow, RunOptions, check};

/// How often a doubtful fault may come before it counts as lasting.
const DOUBTS: usize = 5;
/// How long a failover may take.
const FAILOVER: Duration = Duration::from_secs(300);
/// An attempt that lasts this long has left the earlier faults behind.
const HEALTHY: Duration = Duration::from_secs(60);

/// Runs until the source ends or `stop` is cancelled. Either way all that is committed is checkpointed. The caller
/// holds the lock of the state folder.
pub async fn run(
    flow: &Arc<Flow>,
    options: &RunOptions,
    metrics: Arc<Metrics>,
    stop: CancellationToken,
) -> Result<(), Failure> {
    let store = Store::open(&flow.state_folder)?;
    let (checkpoint, fresh) = check::saved_state(store.load().await, flow.fresh)?;
    let mut context = Context::new(flow.clone(), Keeper::Store(store.into()), checkpoint, fresh);
    let setup = Setup {
        until_caught_up: options.until_caught_up,
        workers: options.workers,
        copy_lanes: options.copy_lanes,
        shares: options.flows,
        checkpoint_interval: options.checkpoint_interval,
        folder: flow.state_folder.clone(),
        metrics: metrics.clone(),
        stop: stop.clone(),
    };

    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(5))
        .without_max_times();
    let (mut delays, mut failures, mut doubts) = (backoff.build(), 0, 0);
    let (mut troubled_since, mut last_message, mut has_run) = (Instant::now(), String::new(), false);
    loop {
        let (began, chunks, changes) = (Instant::now(), context.chunks_committed, metrics.changes.get());
        let mut findings = Findings::default();
        let prepare = async {
            let _turn = options.turn.lock().await;
            context.prepare(&mut findings).await
        };
        let Some(ready) = stop.run_until_cancelled(prepare).await else { return Ok(()) };
        if !has_run && ready.is_ok() {
            findings.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        let failure = match ready {
            Ok(Some(ready)) => {
                announce(flow, &ready);
                metrics.tables_copying.set(0);
                has_run = true;
                match context.run(ready, &setup).await {
                    Ok(()) => return Ok(()),
                    // Only from a database can the rows that are not to stay be removed.
                    Err(error) if error.fault == Fault::Stale && flow.rules.fidelity != Fidelity::Flink => {
                        tracing::warn!("{}; the result is computed anew", error.message);
                        context = context.start_over();
                        continue;
                    }
                    Err(error) => error.into(),
                }
            }
            Ok(None) => Failure(findings.problems),
            Err(error) => error.into(),
        };
        let Some(worst) = failure.0.iter().max_by_key(|error| error.fault) else { return Err(failure) };
        let was_healthy = context.chunks_committed > chunks || began.elapsed() >= HEALTHY;
        // A doubtful fault may take long to come back, and the stream may flow meanwhile.
        if context.chunks_committed > chunks || (was_healthy && worst.message != last_message) {
            doubts = 0;
        }
        if was_healthy || metrics.changes.get() > changes {
            (delays, troubled_since) = (backoff.build(), Instant::now());
        }
        last_message.clone_from(&worst.message);
        failures += 1;
        doubts += usize::from(worst.fault == Fault::Doubtful);
        let mut delay = delays.next().unwrap_or_default();
        if !has_run && worst.fault != Fault::Doubtful {
            delay = delay.max(Duration::from_secs(1));
        }
        let given_up = match worst.fault {
            Fault::Passing | Fault::Settling if !has_run => failures > flow.source.launch_retries(),
            Fault::Passing => false,
            Fault::Settling => troubled_since.elapsed() > FAILOVER,
            Fault::Doubtful => doubts > DOUBTS,
            Fault::Stale | Fault::Lasting | Fault::Job => true,
        };
        if given_up {
            return Err(failure);
        }
        tracing::warn!("{}; trying again in {delay:.1?}", worst.message);
        if stop.run_until_cancelled(tokio::time::sleep(delay)).await.is_none() {
            return Ok(());
        }
    }
}

fn announce(flow: &Flow, ready: &Ready) {
    let (tables, source, sink) = (ready.survey().tables.len(), flow.source.describe(), flow.sink.describe());
    let (plural, to_copy) = (if tables == 1 { "" } else { "s" }, ready.tables_to_copy());
    tracing::info!("following {tables} table{plural} from {source} into {sink}; {to_copy} to copy");
    flow.source.parts().iter().for_each(|part| tracing::info!("{source} {part}"));
}
