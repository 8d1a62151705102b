//! A query that takes more than one row at a time, as a tree of operators.

use std::sync::Arc;
use std::time::Duration;

use rowtide_core::{Table, TableId};

use crate::{Aggregation, Step};

#[derive(Clone, Debug)]
pub struct Circuit {
    /// Each comes before the one that it feeds. One that several feed gets the rows of them all.
    pub nodes: Vec<Node>,
    /// The tables that come in, and the node that takes each.
    pub inputs: Vec<(TableId, usize)>,
    pub output: Arc<Table>,
    pub has_updates: bool,
    /// A row of the output replaces any with its key in the target.
    pub is_keyed: bool,
    /// The same for circuits whose state means the same, and empty for those with none.
    pub recipe: String,
    pub ttl: Option<Duration>,
    /// Groups come out once, when all inputs have ended.
    pub is_batch: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub operator: Operator,
    /// `None` for the output.
    pub next: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Operator {
    Steps(Vec<Step>),
    Recall(Recall, Vec<Step>),
    Aggregate(Arc<Aggregation>),
}

/// What some steps made of each row is remembered, and is what a later delete or update of that row takes back.
#[derive(Clone, Debug)]
pub struct Recall {
    /// The columns that tell the rows apart.
    pub identity: Vec<usize>,
    /// How many columns, from the first, the steps get.
    pub width: usize,
    /// A row replaces any with its identity.
    pub replaces: bool,
}

impl Circuit {
    pub fn has_state(&self) -> bool {
        self.nodes.iter().any(|node| !matches!(node.operator, Operator::Steps(_)))
    }
}
