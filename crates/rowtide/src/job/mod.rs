//! From a job's files to its flows: the one place that knows every connector.

mod dimensions;
mod intake;
mod known;
mod pipeline;
#[cfg(test)]
mod reference;
mod script;
mod sinks;
mod sources;
mod text;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use rowtide_core::Error;
use rowtide_core::error::Findings;
use rowtide_core::sink::{Fidelity, Sink};
use rowtide_core::source::Source;
use rowtide_plan::{Behavior, Evolution, Rules, Settings, Wiring};
use rowtide_runtime::{Flow, Memory};

pub use self::text::Text;
use crate::arguments::JobArguments;

#[derive(Default)]
pub struct Job {
    pub flows: Vec<Flow>,

    /// Those that are only shown.
    pub explained: Vec<Flow>,
    pub settings: Settings,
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

fn rules(wiring: Wiring, mut evolution: Evolution, source: &dyn Source, sink: Fidelity, settings: &Settings) -> Rules {
    if source.hides_schema_changes() {
        evolution.behavior = Behavior::Ignore;
    }
    let zone = settings.time_zone.clone().unwrap_or(TimeZone::UTC);
    Rules { wiring, evolution, fidelity: sink, zone, shared: BTreeSet::new(), reads_once: false }
}

fn flow(source: Arc<dyn Source>, sink: Box<dyn Sink>, rules: Rules, arguments: &JobArguments) -> Flow {
    let (rules, state_folder) = (Arc::new(rules), arguments.place.state_folder().0);
    Flow { source, sink, rules, state_folder, kind: None, fresh: arguments.fresh, memory: Memory::Lasting }
}
