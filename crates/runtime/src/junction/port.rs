//! A junction as the sink of one input.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use rowtide_core::change::Cascade;
use rowtide_core::error::Findings;
use rowtide_core::progress::Position;
use rowtide_core::sink::{Claim, Fidelity, Identity, Mark, Marker, Outlook, Phase, Recalled, Session, Sink, Writer};
use rowtide_core::target::{Fate, Target};
use rowtide_core::{Batch, Error, Fault, Result, TableId};

use super::hub::Hub;
use crate::checkpoint::Checkpoint;
use crate::locked;

#[derive(Clone)]
pub struct Port {
    hub: Arc<Hub>,
    number: usize,
}

impl Port {
    pub(super) fn new(hub: Arc<Hub>, number: usize) -> Self {
        Self { hub, number }
    }

    /// The input's checkpoint has moved to the end of all that it has written.
    pub fn advance(&self, checkpoint: &Checkpoint) {
        let mut input = locked(&self.hub.inputs[self.number]);
        (input.checkpoint, input.is_within_epoch) = (Some(checkpoint.clone()), false);
        if input.turn.take().is_some() {
            *locked(&self.hub.last_rows) = Some(Instant::now());
        }
        self.hub.moved.notify_one();
    }
}

#[async_trait]
impl Sink for Port {
    fn describe(&self) -> String {
        String::new()
    }

    fn fidelity(&self) -> Fidelity {
        Fidelity::Flink
    }

    async fn recall(&self, _: Option<&str>) -> Result<Option<Recalled>> {
        Ok(None)
    }

    async fn check(&self, _: Option<&str>, _: Claim<'_>, _: &mut Findings) -> Result<Outlook> {
        Ok(Outlook::default())
    }

    async fn open(&self, _: &Identity) -> Result<Arc<dyn Session>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Session for Port {
    fn marker(&self) -> Option<Marker> {
        None
    }

    async fn start(&self, _: Claim<'_>, _: &Position) -> Result<()> {
        Ok(())
    }

    fn lacks_origin(&self, _: &TableId) -> bool {
        false
    }

    fn copies_in_parallel(&self, _: &TableId) -> bool {
        false
    }

    async fn writer(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Writer for Port {
    async fn write(&mut self, batches: Vec<Batch>, _: Phase) -> Result<()> {
        let input = &self.hub.inputs[self.number];
        let held = locked(input).turn.take();
        let mut turn = match held {
            Some(turn) => turn,
            None => {
                // The sender is the hub, so the channel cannot close.
                let _ = self.hub.is_full.subscribe().wait_for(|is_full| !is_full).await;
                self.hub.engine.clone().lock_owned().await
            }
        };
        locked(input).is_within_epoch = true;
        // Should this fail or be cancelled, the engine goes with it.
        let mut engine = turn.take().ok_or_else(|| Error::passing("another input of the query has failed"))?;
        for batch in &batches {
            if engine.take(batch).await? {
                self.hub.is_full.send_replace(true);
            }
        }
        *turn = Some(engine);
        locked(input).turn = Some(turn);
        Ok(())
    }

    async fn amend(&mut self, claim: Claim<'_>) -> Result<()> {
        let is_mended =
            |target: &&Target| target.fate != Fate::Stays || target.feeds.iter().any(|it| !it.mends.is_empty());
        claim.targets.iter().find(is_mended).map_or(Ok(()), |target| {
            let cause = format!("the rows of {} have changed outside the binlog", target.table.id);
            Err(Error::new(Fault::Stale, cause).remedy("run the job with --fresh, which computes the result anew"))
        })
    }

    /// Only a query with no state gets here, and its inputs only append.
    async fn cascade(&mut self, _: Cascade) -> Result<()> {
        Ok(())
    }

    async fn copied(&mut self, _: &TableId) -> Result<()> {
        Ok(())
    }

    /// [`Port::advance`] follows.
    async fn commit(&mut self, _: Mark<'_>) -> Result<()> {
        Ok(())
    }
}
