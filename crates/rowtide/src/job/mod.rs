//! From a job's files to its flows: the one place that knows every connector.

mod dimensions;
mod known;
mod pipeline;
#[cfg(test)]
mod reference;
mod script;
mod sinks;
mod sources;
mod text;

use rowtide_core::Error;
use rowtide_core::error::Findings;
use rowtide_plan::Settings;
use rowtide_runtime::Flow;

pub use self::text::Text;
use crate::arguments::JobArguments;

#[derive(Default)]
pub struct Job {
    pub flows: Vec<Flow>,
    /// For each flow.
    pub memories: Vec<Memory>,
    /// Those that are only shown.
    pub explained: Vec<Flow>,
    pub settings: Settings,
}

/// How long a flow keeps its state. What is only printed is wanted again when the job is run again.
#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Lasting,
    UntilTheEnd,
    None,
}

/// `None` if the job has mistakes, which are then in `findings`.
pub fn assemble(arguments: &JobArguments, text: &Text, findings: &mut Findings) -> Option<Job> {
    let job = match text.is_sql {
        true => Some(script::assemble(arguments, &text.whole, findings)),
        false => pipeline::assemble(arguments, &text.whole, findings),
    };
    if job.as_ref().is_some_and(|job| job.settings.batch && job.flows.iter().any(|flow| !flow.source.is_bounded())) {
        findings.problems.push(
            Error::job("`execution.runtime-mode: BATCH` needs a source that ends")
                .remedy("set `scan.startup.mode: snapshot`"),
        );
    }
    // The statements of a script that use one table all find its mistakes.
    findings.problems.sort_by_key(|problem| problem.span.as_ref().map(|span| span.start));
    let mut seen = std::collections::HashSet::new();
    findings.problems.retain(|problem| seen.insert((problem.span.clone(), problem.message.clone())));
    findings.warnings.sort();
    findings.warnings.dedup();
    job.filter(|_| findings.problems.is_empty())
}
