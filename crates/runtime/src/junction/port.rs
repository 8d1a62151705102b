//! A junction as the sink of one input.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use rowtide_core::change::Cascade;
use rowtide_core::error::Findings;
use rowtide_core::progress::Position;
use rowtide_core::sink::{Claim, Fidelity, Identity, Mark, Marker, Outlook, Phase, Recalled, Session, Sink, Writer};
use rowtide_core::target::{Fate, Mend};
use rowtide_core::{Batch, Error, Result, TableId};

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
        for target in claim.targets {
            let is_cleared = |mend: &Mend| matches!(mend, Mend::Clear);
            let is_mended = target.feeds.iter().any(|feed| !feed.mends.is_empty());
            if target.fate != Fate::Stays || is_mended {
                let is_gone = !is_mended || target.feeds.iter().flat_map(|feed| &feed.mends).any(is_cleared);
                let what = if is_gone { "lost its rows" } else { "rows with other values now" };
                let error = Error::lasting(format!("{} has {what}, which the query cannot follow", target.table.id));
                return Err(error.remedy("run the job with --fresh, which computes it anew"));
            }
        }
        Ok(())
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
