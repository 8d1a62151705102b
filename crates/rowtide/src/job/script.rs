//! A SQL script, whose paths are gathered into as few flows as their sources and sinks allow.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::tz::TimeZone;
use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::sink::Sink;
use rowtide_core::source::{Changes, Source};
use rowtide_core::{Error, TableId};
use rowtide_mysql_source::{MySqlSource, Relay};
use rowtide_plan::{Behavior, Evolution, Rules, Settings, Statement, Wiring, Work};
use rowtide_runtime::Flow;
use rowtide_sql::Path;
use rowtide_values_sink::{Style, Values};

use super::known::Known;
use super::sinks::{self, Writing};
use super::sources::{self, Reader};
use super::{Job, Memory};
use crate::arguments::JobArguments;

/// Each has threads, connections and memory of its own.
const MOST_FLOWS: usize = 64;

/// The paths of one flow.
struct Bundle {
    /// Of its source and of its sink.
    signatures: [String; 2],
    kind: String,
    /// `None` for MySQL, whose `options` are gathered from all paths.
    source: Option<Arc<dyn Source>>,
    options: Options,
    /// `None` for the console, where each target has its style.
    sink: Option<Box<dyn Sink>>,
    styles: BTreeMap<TableId, Style>,
    statements: Vec<Statement>,
    is_select: bool,
}

impl Bundle {
    /// The same for MySQL sources that one connection can serve.
    fn server(&self) -> String {
        sinks::signature(&self.options, |name, value| {
            ["hostname", "username"].contains(&name) || (name == "port" && value != "3306") || name.contains("ssl")
        })
    }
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
    let ((flows, memories), (mut explained, _)) = (flows(script.paths), flows(script.explained));
    explained.iter_mut().for_each(|flow| flow.state_folder.push("explained"));
    Job { flows, memories, explained, settings: script.settings }
}

struct Bundles<'a> {
    settings: &'a Settings,
    bundles: Vec<Bundle>,
    /// The number of each definition that a name on the console has.
    looks: HashMap<String, HashMap<String, usize>>,
}

impl Bundles<'_> {
    fn add(&mut self, path: Path, findings: &mut Findings) -> Option<()> {
        let Path { source, sink, mut work, whole_database, is_select, span } = path;
        let reading = sources::reading(&source, whole_database.as_ref(), self.settings, findings);
        let appends = matches!(&work, Work::Query(query) if query.scan.appends);
        let writing = sinks::writing(
            &sink,
            !appends && reading.as_ref().is_some_and(|it| it.changes != Changes::Inserts),
            findings,
        );
        let (reading, writing) = (reading?, writing?);
        let (mut target, mut style) = (sink.table.id.clone(), None);
        let mut keeps_key = matches!(writing, Writing::Database(_));
        let (sink_kind, signature, made) = match writing {
            Writing::Database(table) => {
                match &mut work {
                    Work::Sync { transform, .. } => transform.options.clone_from(&table.properties),
                    Work::Query(query) => Arc::make_mut(&mut query.target).options.clone_from(&table.properties),
                }
                let made = table.sink(self.settings.time_zone.clone());
                target = table.name;
                ("database", table.signature, Some(made))
            }
            Writing::Messages { kind, .. } if matches!(work, Work::Sync { .. }) => {
                let error = Error::job(format!("{kind} cannot follow a table's schema changes"));
                return findings.note(Err(error.remedy("declare the table, and use INSERT INTO").at(sink.span)));
            }
            Writing::Messages { sink: made, kind, is_keyed } => {
                keeps_key = is_keyed;
                (kind, format!("{target} {}", sinks::signature(&sink.options, |_, _| true)), Some(made))
            }
            Writing::Console(given) => {
                // Hints and namesakes must not share a style, or columns.
                let look = format!(
                    "{} {:?} {}",
                    sink.connector.value,
                    sink.table,
                    sinks::signature(&sink.options, |_, _| true)
                );
                let looks = self.looks.entry(target.name.clone()).or_default();
                let next = looks.len() + 1;
                if let number @ 2.. = *looks.entry(look).or_insert(next) {
                    target.name = format!("{} ({number})", target.name);
                }
                style = given;
                ("console", is_select.to_string(), None)
            }
        };
        if let (Work::Query(query), false) = (&mut work, keeps_key) {
            Arc::make_mut(&mut query.target).key.clear();
        }
        let (ready, options, tables, source_kind) = match reading.reader {
            Reader::MySql(options, selection) => (None, options, Some(selection), "mysql".into()),
            Reader::Ready(ready) => {
                (Some(ready), Options::default(), None, format!("{} {}", source.connector.value, source.table.id))
            }
        };
        let signatures = [reading.signature, signature];
        let index =
            self.bundles.iter().position(|bundle| bundle.signatures == signatures).unwrap_or(self.bundles.len());
        if index == MOST_FLOWS {
            let error = Error::job(format!("the job has more than {MOST_FLOWS} pairs of a source and a sink"));
            return findings.note(Err(error.remedy("split it into several jobs").at(span)));
        }
        if index == self.bundles.len() {
            self.bundles.push(Bundle {
                signatures,
                kind: format!("{source_kind} to {}", if is_select { "SELECT" } else { sink_kind }),
                source: ready,
                options: Options { settings: Vec::new(), span: options.span.clone() },
                sink: made,
                styles: BTreeMap::new(),
                statements: Vec::new(),
                is_select,
            });
        }
        let bundle = &mut self.bundles[index];
        for setting in options.settings {
            if bundle.options.get(&setting.name).is_none() {
                bundle.options.set(setting);
            }
        }
        bundle.styles.extend(style.map(|style| (target.clone(), style)));
        bundle.statements.push(Statement {
            tables,
            target,
            keeps_names: whole_database.is_some(),
            work,
            span: Some(span),
        });
        Some(())
    }

    fn into_flows(self, arguments: &JobArguments, findings: &mut Findings) -> (Vec<Flow>, Vec<Memory>) {
        let (mut relays, mut shared) = (HashMap::<_, Relay>::new(), Vec::new());
        for (index, bundle) in self.bundles.iter().enumerate() {
            let others =
                || self.bundles.iter().enumerate().filter(|(other, _)| *other != index).map(|(_, other)| other);
            if bundle.source.is_none()
                && others().any(|other| other.source.is_none() && other.server() == bundle.server())
            {
                relays.insert(bundle.server(), Relay::default());
            }
            let database = |bundle: &Bundle| bundle.sink.as_ref().map(|sink| sink.describe());
            let beside = others().filter(|other| database(other) == database(bundle));
            let theirs: BTreeSet<_> =
                beside.flat_map(|other| &other.statements).map(|statement| statement.target.clone()).collect();
            shared.push(theirs);
        }
        let mut server_ids = HashSet::new();
        let flow = |(bundle, shared): (Bundle, _)| {
            let relay = relays.get(&bundle.server()).cloned();
            let Bundle { kind, source, mut options, sink, styles, statements, is_select, .. } = bundle;
            let is_console = sink.is_none();
            let sink = sink.unwrap_or_else(|| Box::new(Values::changelog(styles)));
            // A server ends a connection when another comes with its id.
            let first_id =
                options.get("server-id").and_then(|ids| ids.value.split('-').next()?.trim().parse::<u32>().ok());
            if first_id.is_some_and(|id| !server_ids.insert(id)) {
                options.take("server-id");
            }
            let reads_once = source.as_ref().is_some_and(|source| source.is_bounded());
            let source = match source {
                Some(source) => source,
                None => {
                    let selections = statements.iter().filter_map(|statement| statement.tables.clone()).collect();
                    // Each path has given its own notices.
                    let mut again = Findings::default();
                    let source = MySqlSource::new(&options, Some(selections), sink.fidelity(), &mut again);
                    findings.problems.extend(again.problems);
                    Arc::new(source?.sharing(relay))
                }
            };
            let memory = match (is_select, is_console && source.is_bounded()) {
                (true, _) => Memory::None,
                (_, true) => Memory::UntilTheEnd,
                _ => Memory::Lasting,
            };
            let behavior = if source.hides_schema_changes() { Behavior::Ignore } else { self.settings.behavior };
            let rules = Rules {
                wiring: Wiring::Statements(statements),
                evolution: Evolution { behavior, ..Evolution::default() },
                fidelity: sink.fidelity(),
                zone: self.settings.time_zone.clone().unwrap_or(TimeZone::UTC),
                shared,
                reads_once,
            };
            let state_folder = arguments.place.state_folder().0;
            Some((
                Flow { source, sink, rules: Arc::new(rules), state_folder, kind: Some(kind), fresh: arguments.fresh },
                memory,
            ))
        };
        self.bundles.into_iter().zip(shared).filter_map(flow).unzip()
    }
}
