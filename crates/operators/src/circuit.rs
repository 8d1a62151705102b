//! A circuit at work. Rows are pushed in, and then pulled through, the operators nearest the output first.

use std::sync::Arc;

use foldhash::HashMap;
use rowtide_core::dimension::Finder;
use rowtide_core::{Batch, Error, Result, TableId, temporal};
use rowtide_plan::{Circuit, Operator};
use rowtide_state::State;

use crate::aggregate::Aggregator;
use crate::lookup::Steps;
use crate::recall::Recaller;
use crate::rows::Rows;

pub struct Running {
    circuit: Arc<Circuit>,
    inputs: HashMap<TableId, usize>,
    workers: Vec<Worker>,
    finders: Vec<Box<dyn Finder>>,
    pub state: State,
    /// The operators that have rows to give, from the first to the last.
    busy: Vec<usize>,
    now: i64,
}

enum Worker {
    Steps(Steps),
    Recall(Recaller),
    Aggregate(Aggregator),
}

impl Running {
    /// `state` has a part for each node, and `finders` go by the numbers of the lookups' dimensions.
    pub fn new(circuit: Arc<Circuit>, state: State, finders: Vec<Box<dyn Finder>>) -> Result<Self> {
        let worker = |operator| {
            Ok(match operator {
                Operator::Steps(steps) => Worker::Steps(Steps::new(steps)),
                Operator::Recall(plan, steps) => Worker::Recall(Recaller::new(plan, steps)?),
                Operator::Aggregate(plan) => Worker::Aggregate(Aggregator::new(plan)?),
            })
        };
        let workers = circuit.nodes.iter().map(|node| worker(node.operator.clone())).collect::<Result<_>>()?;
        let inputs = circuit.inputs.iter().cloned().collect();
        Ok(Self { circuit, inputs, workers, finders, state, busy: Vec::new(), now: 0 })
    }

    /// Takes changes of an input. [`Self::next`] must have given all that it has.
    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        self.now = temporal::now_millis();
        let node = self.inputs.get(&batch.table().id).ok_or_else(|| Error::internal("rows for no input"))?;
        self.give(*node, Rows::of(batch, batch.columns().to_vec()))
    }

    /// Lets [`Self::next`] give one change for each group that has changed since the last time.
    pub fn release(&mut self) {
        self.now = temporal::now_millis();
        // The last of these goes first, and is done before the next is asked.
        self.busy =
            (0..self.workers.len()).rev().filter(|&at| matches!(self.workers[at], Worker::Aggregate(_))).collect();
    }

    /// In a batch job, a query with no GROUP BY has a result even if it got no rows.
    pub fn end(&mut self) -> Result<()> {
        for (node, worker) in self.workers.iter_mut().enumerate() {
            if let Worker::Aggregate(aggregator) = worker {
                aggregator.keep_totals(self.state.of(node), self.now)?;
            }
        }
        Ok(())
    }

    /// About the memory that a release and a checkpoint would free.
    pub fn held_bytes(&self) -> usize {
        let held = |worker: &Worker| if let Worker::Aggregate(groups) = worker { groups.held_bytes() } else { 0 };
        self.workers.iter().map(held).sum::<usize>() + self.state.unsaved_bytes()
    }

    pub async fn next(&mut self) -> Result<Option<Batch>> {
        while let Some(&node) = self.busy.last() {
            let (state, finders) = (self.state.of(node), &mut self.finders[..]);
            let rows = match &mut self.workers[node] {
                Worker::Steps(steps) => steps.next(finders).await?,
                Worker::Recall(recaller) => recaller.next(state, finders, self.now).await?,
                Worker::Aggregate(aggregator) => aggregator.next(state)?,
            };
            match (rows, self.circuit.nodes[node].next) {
                (None, _) => drop(self.busy.pop()),
                (Some(rows), _) if rows.len() == 0 => {}
                (Some(rows), Some(next)) => self.give(next, rows)?,
                (Some(Rows { columns, changes }), None) => {
                    return Ok(Some(Batch::new(self.circuit.output.clone(), columns, changes.kinds())));
                }
            }
        }
        Ok(None)
    }

    fn give(&mut self, node: usize, rows: Rows) -> Result<()> {
        match &mut self.workers[node] {
            Worker::Steps(steps) => steps.push(rows),
            Worker::Recall(recaller) => recaller.push(rows),
            Worker::Aggregate(aggregator) => return aggregator.take(&rows, self.state.of(node), self.now),
        }
        self.busy.push(node);
        Ok(())
    }
}
