//! One way by which a relation gets rows: from a table or from groups, through steps that take a row at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowtide_core::{DataType, Table};
use rowtide_plan::{Aggregation, Query, Scan, Step, Trace, digest};

use crate::relation::Value;
use crate::{Endpoint, steps};

#[derive(Clone)]
pub struct Strand {
    pub origin: Origin,
    /// The origin's columns that tell its rows apart, if it has such.
    pub identity: Vec<usize>,
    /// No two rows have come from the same one of the origin, and those can be told apart.
    pub is_unique: bool,
    pub steps: Vec<Step>,
    pub traces: Vec<Trace>,
    pub selects_by: BTreeSet<usize>,
    pub recipe: String,
}

#[derive(Clone)]
pub enum Origin {
    Table(Arc<Endpoint>, Arc<Scan>),
    Groups(Arc<Groups>),
}

pub struct Groups {
    pub input: Vec<Strand>,
    pub input_types: Vec<DataType>,
    pub aggregation: Aggregation,
    /// Of the input's strands together.
    pub length: usize,
}

impl Strand {
    pub fn new(origin: Origin, width: usize, identity: Option<Vec<usize>>, recipe: &str) -> Self {
        Self {
            origin,
            is_unique: identity.is_some(),
            identity: identity.unwrap_or_default(),
            steps: Vec::new(),
            traces: (0..width).map(Trace::of).collect(),
            selects_by: BTreeSet::new(),
            recipe: digest(recipe),
        }
    }

    pub fn trace(&self, value: &Value) -> Trace {
        let inputs = || value.reads.iter().map(|&column| &self.traces[column]);
        Trace {
            origin: value.origin.and_then(|column| self.traces[column].origin),
            reads: inputs().flat_map(|trace| &trace.reads).copied().collect(),
            is_volatile: !value.expr.is_deterministic() || inputs().any(|trace| trace.is_volatile),
        }
    }

    pub fn push(&mut self, step: Step, recipe: &str) {
        self.steps.push(step);
        self.recipe = digest(&format!("{} {recipe}", self.recipe));
    }

    pub fn length(&self) -> usize {
        1 + self.steps.len() + if let Origin::Groups(groups) = &self.origin { groups.length } else { 0 }
    }

    /// Its columns must be those of `target` by now. `None` if it does not start at a table.
    pub fn finish(self, target: Arc<Table>) -> Option<(Endpoint, Query)> {
        let Self { origin: Origin::Table(source, scan), steps, traces, selects_by, recipe, .. } = self else {
            return None;
        };
        let (steps, _) = steps::simplify(steps, target.columns.iter().map(|column| &column.ty));
        Some(((*source).clone(), Query { scan, steps, traces, selects_by, target, recipe }))
    }
}
