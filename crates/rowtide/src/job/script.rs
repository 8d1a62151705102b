//! A SQL script, whose paths are gathered into as few flows as their sources and sinks allow.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use rowtide_core::error::Findings;
use rowtide_core::sink::Sink;
use rowtide_core::{Error, TableId};
use rowtide_plan::{Rules, Settings, Work};
use rowtide_runtime::{Flow, Memory};
use rowtide_sql::{Endpoint, Path};
use rowtide_values_sink::{Style, Values};

use super::Job;
use super::intake::{Intake, Sources};
use super::known::Known;
use super::sinks::{self, Writing};
use super::sources;
use crate::arguments::JobArguments;

/// Each has threads, connections and memory of its own.
const MOST_FLOWS: usize = 64;

/// The paths of one flow.
struct Bundle {
    intake: Intake,
    outlet: Outlet,
    is_select: bool,
}

struct Outlet {
    /// The same for tables that one sink can write. It holds secrets.
    signature: String,
    kind: &'static str,
    /// `None` for the console, where each target has its style.
    sink: Option<Box<dyn Sink>>,
    styles: BTreeMap<TableId, Style>,
}

pub fn assemble(arguments: &JobArguments, text: &str, findings: &mut Findings) -> Job {
    let script = rowtide_sql::read(text, &arguments.settings, &Known, findings);
    let mut flows = |paths: Vec<Path>| {
        let mut bundles = Bundles { settings: &script.settings, bundles: Vec::new(), looks: HashMap::new() };
        for path in paths {
            bundles.add(path, findings);
        }
        bundles.into_flows(arguments, findings)
    };
    let (flows, mut explained) = (flows(script.paths), flows(script.explained));
    explained.iter_mut().for_each(|flow| flow.state_folder.push("explained"));
    Job { flows, explained, settings: script.settings }
}

struct Bundles<'a> {
    settings: &'a Settings,
    bundles: Vec<Bundle>,
    /// The number of each definition that a name on the console has.
    looks: HashMap<String, HashMap<String, usize>>,
}

impl Bundles<'_> {
    fn add(&mut self, path: Path, findings: &mut Findings) -> Option<()> {
        let Path { mut source, mut stateful, sink, mut work, whole_database, is_select, span } = path;
        let inputs = stateful.iter_mut().flat_map(|stateful| &mut stateful.inputs).map(|(table, _)| table);
        inputs.chain([&mut source]).filter(|_| is_select).for_each(sources::leave_no_trace);
        let intake = match stateful {
            Some(stateful) => Intake::query(*stateful, &sink, self.settings, findings),
            None => Intake::table(&source, whole_database.as_ref(), self.settings, findings),
        };
        let appends = matches!(&work, Work::Query(query) if query.scan.appends);
        let writing = sinks::writing(&sink, !appends && intake.as_ref().is_some_and(|it| it.has_updates), findings);
        let (outlet, target) = findings.note(self.outlet(writing?, &sink, &mut work))?;
        let intake = intake?.with(target, whole_database.is_some(), work, span.clone());
        let is_alike = |bundle: &&mut Bundle| {
            (&bundle.intake.signature, &bundle.outlet.signature, bundle.is_select)
                == (&intake.signature, &outlet.signature, is_select)
        };
        if let Some(bundle) = self.bundles.iter_mut().find(is_alike) {
            bundle.intake.absorb(intake);
            bundle.outlet.styles.extend(outlet.styles);
        } else if self.bundles.iter().map(|bundle| bundle.intake.count()).sum::<usize>() + intake.count() > MOST_FLOWS {
            let error = Error::job(format!("the job has more than {MOST_FLOWS} pairs of a source and a sink"));
            findings.problems.push(error.remedy("split it into several jobs").at(span));
        } else {
            self.bundles.push(Bundle { intake, outlet, is_select });
        }
        Some(())
    }

    /// Fits `work` to the sink, and names its target there.
    fn outlet(
        &mut self,
        writing: Writing,
        table: &Endpoint,
        work: &mut Work,
    ) -> rowtide_core::Result<(Outlet, TableId)> {
        let (mut target, mut styles) = (table.table.id.clone(), BTreeMap::new());
        let options = sinks::signature(&table.options, |_, _| true);
        let (kind, signature, sink, is_keyed) = match writing {
            Writing::Database(database) => {
                match work {
                    Work::Sync { transform, .. } => transform.options.clone_from(&database.properties),
                    Work::Query(query) => Arc::make_mut(&mut query.target).options.clone_from(&database.properties),
                }
                let sink = database.sink(self.settings.time_zone.clone());
                target = database.name;
                ("database", database.signature, Some(sink), true)
            }
            Writing::Messages { kind, .. } if matches!(work, Work::Sync { .. }) => {
                let error = Error::job(format!("{kind} cannot follow a table's schema changes"));
                return Err(error.remedy("declare the table, and use INSERT INTO").at(table.span.clone()));
            }
            Writing::Messages { sink, kind, is_keyed } => (kind, format!("{target} {options}"), Some(sink), is_keyed),
            Writing::Console(style) => {
                // Hints and namesakes must not share a style, or columns.
                let look = format!("{} {:?} {options}", table.connector.value, table.table);
                let looks = self.looks.entry(target.name.clone()).or_default();
                let next = looks.len() + 1;
                if let number @ 2.. = *looks.entry(look).or_insert(next) {
                    target.name = format!("{} ({number})", target.name);
                }
                styles.extend(style.map(|style| (target.clone(), style)));
                ("console", String::new(), None, false)
            }
        };
        if let (Work::Query(query), false) = (work, is_keyed) {
            Arc::make_mut(&mut query.target).key.clear();
        }
        Ok((Outlet { signature, kind, sink, styles }, target))
    }

    /// The targets that other flows write in the same database.
    fn shared(&self, ours: &Bundle) -> BTreeSet<TableId> {
        let database = |bundle: &Bundle| bundle.outlet.sink.as_ref().map(|sink| sink.describe());
        let beside =
            self.bundles.iter().filter(|other| !std::ptr::eq(*other, ours) && database(other) == database(ours));
        beside.flat_map(|other| &other.intake.statements).map(|statement| statement.target.clone()).collect()
    }

    fn into_flows(self, arguments: &JobArguments, findings: &mut Findings) -> Vec<Flow> {
        let shared: Vec<_> = self.bundles.iter().map(|bundle| self.shared(bundle)).collect();
        let mut sources = Sources::new(self.bundles.iter().map(|bundle| &bundle.intake), self.settings);
        let flow = |(Bundle { intake, outlet, is_select }, shared)| {
            let kind = Some(format!("{} to {}", intake.kind, if is_select { "SELECT" } else { outlet.kind }));
            let is_console = outlet.sink.is_none();
            let sink = outlet.sink.unwrap_or_else(|| Box::new(Values::changelog(outlet.styles)));
            let (source, rules) = sources.make(intake, sink.fidelity(), findings)?;
            let memory = match (is_select, is_console && source.is_bounded()) {
                (true, _) => Memory::None,
                (_, true) => Memory::UntilTheEnd,
                _ => Memory::Lasting,
            };
            Some(Flow { kind, memory, ..super::flow(source, sink, Rules { shared, ..rules }, arguments) })
        };
        self.bundles.into_iter().zip(shared).filter_map(flow).collect()
    }
}
