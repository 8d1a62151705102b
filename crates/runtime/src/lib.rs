//! Runs a job, which has one or more flows, each from one source to one sink, and keeps their `state`.
//!
//! For each flow, `supervisor` makes one `attempt` after another, each resuming from what is committed. An attempt joins the source
//! to the `dataflow` and that to the sink's writers (`delivery`), while `checkpoint` saves how far it has come.
//! A query with state is a `junction`: one flow's source, which runs further flows as its inputs.

mod attempt;
mod check;
mod checkpoint;
mod dataflow;
mod delivery;
mod junction;
mod planner;
mod state;
mod supervisor;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use check::{Plan, check};
pub use junction::{Input, Junction};
use rowtide_core::Error;
use rowtide_core::sink::{Claim, Fresh, Sink};
use rowtide_core::source::{Source, Survey};
use rowtide_core::target::Target;
use rowtide_plan::{Behavior, Rules, Tag};
pub use state::StateFolder;
pub use supervisor::run;

pub struct Flow {
    pub source: Arc<dyn Source>,
    pub sink: Box<dyn Sink>,
    pub rules: Arc<Rules>,
    pub state_folder: PathBuf,
    /// Names its connectors, in a job that may have other flows. `None` keeps its state in the job's own folder.
    pub kind: Option<String>,
    /// Forget the saved state and start over.
    pub fresh: bool,
    pub memory: Memory,
}

/// How long a flow keeps its state. What is only printed is wanted again when the job is run again.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Lasting,
    UntilTheEnd,
    None,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn claim<'a>(rules: &'a Rules, survey: &'a Survey, targets: &'a [Target], fresh: Option<&'a Fresh>) -> Claim<'a> {
    let (creates, tolerant) =
        (rules.evolution.allows(Tag::CreateTable), rules.evolution.behavior == Behavior::TryEvolve);
    Claim {
        source_server: &survey.server,
        targets,
        copy: survey.copies,
        fresh,
        creates,
        tolerant,
        shared: &rules.shared,
    }
}

#[derive(Clone, Debug)]
pub struct RunOptions {
    pub until_caught_up: bool,
    pub workers: usize,
    pub copy_lanes: usize,
    /// How many share the budget of memory.
    pub flows: usize,
    pub checkpoint_interval: Duration,
    /// Flows get ready one at a time, as they may create the same schemas and tables of markers.
    pub turn: Arc<tokio::sync::Mutex<()>>,
}

/// Why a job does not run: never empty.
#[derive(Debug)]
pub struct Failure(pub Vec<Error>);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(vec![error])
    }
}
