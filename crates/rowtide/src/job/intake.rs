//! A source of a SQL job, with the statements that read it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use rowtide_core::dimension::Dimension;
use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::selector::Selection;
use rowtide_core::sink::Fidelity;
use rowtide_core::source::{Changes, Source};
use rowtide_mysql_source::{MySqlSource, Relay};
use rowtide_plan::{Circuit, Evolution, Rules, Settings, Statement, Wiring, Work};
use rowtide_runtime::{Input, Junction};
use rowtide_sql::{Endpoint, Stateful, WholeDatabase};

use super::sources::{self, Reader};
use super::{dimensions, sinks};

/// How long a busy query gathers its changes, unless the job says.
const LONGEST_DELAY: Duration = Duration::from_secs(5);

pub struct Intake {
    /// The same for tables that one source can read. It holds secrets.
    pub signature: String,
    /// Names it in the job's state.
    pub kind: String,
    pub has_updates: bool,
    pub statements: Vec<Statement>,
    /// For the statement that is still to be added.
    tables: Option<Selection>,
    maker: Maker,
}

enum Maker {
    /// Its options are gathered from all statements.
    MySql(Options),
    Ready(Arc<dyn Source>),
    Query(Query),
}

struct Query {
    name: String,
    circuit: Arc<Circuit>,
    inputs: Vec<Intake>,
    dimensions: Vec<Arc<dyn Dimension>>,
    longest_delay: Duration,
}

impl Intake {
    pub fn table(
        table: &Endpoint,
        whole: Option<&WholeDatabase>,
        settings: &Settings,
        findings: &mut Findings,
    ) -> Option<Self> {
        let reading = sources::reading(table, whole, settings, findings)?;
        let (maker, tables, kind) = match reading.reader {
            Reader::MySql(options, selection) => (Maker::MySql(options), Some(selection), "mysql".into()),
            Reader::Ready(source) => {
                (Maker::Ready(source), None, format!("{} {}", table.connector.value, table.table.id))
            }
        };
        let (signature, has_updates) = (reading.signature, reading.changes != Changes::Inserts);
        Some(Self { signature, kind, has_updates, statements: Vec::new(), tables, maker })
    }

    pub fn query(stateful: Stateful, sink: &Endpoint, settings: &Settings, findings: &mut Findings) -> Option<Self> {
        let Stateful { circuit, inputs: tables, dimensions } = stateful;
        let has_updates = circuit.has_updates;
        let (mut inputs, known) = (Vec::<Self>::new(), findings.problems.len());
        for (table, query) in tables {
            let Some(input) = Self::table(&table, None, settings, findings) else { continue };
            let input = input.with(query.target.id.clone(), false, Work::Query(query), table.span);
            match inputs.iter_mut().find(|other| other.signature == input.signature) {
                Some(other) => other.absorb(input),
                None => inputs.push(input),
            }
        }
        let dimension = |it: &rowtide_sql::Dimension| {
            dimensions::dimension(&it.endpoint, &it.keys, &it.columns, settings, findings)
        };
        let dimensions = dimensions.iter().filter_map(dimension).collect();
        let bounds = [dimensions::flush_interval(sink), settings.allowed_latency];
        let longest_delay = bounds.into_iter().flatten().min().unwrap_or(LONGEST_DELAY);
        let (name, signature) = (format!("the query for {}", sink.table.id), format!("{:p}", Arc::as_ptr(&circuit)));
        let maker = Maker::Query(Query { name, circuit, inputs, dimensions, longest_delay });
        let intake =
            Self { signature, kind: Junction::KIND.into(), has_updates, statements: Vec::new(), tables: None, maker };
        (findings.problems.len() == known).then_some(intake)
    }

    /// Adds the statement that it was made for.
    pub fn with(
        mut self,
        target: rowtide_core::TableId,
        keeps_names: bool,
        work: Work,
        span: rowtide_core::Span,
    ) -> Self {
        self.statements.push(Statement { tables: self.tables.take(), target, keeps_names, work, span: Some(span) });
        self
    }

    /// `other` has the same signature.
    pub fn absorb(&mut self, other: Self) {
        if let (Maker::MySql(ours), Maker::MySql(theirs)) = (&mut self.maker, &other.maker) {
            *ours = Options { span: ours.span.clone(), ..theirs.overlaid(ours) };
        }
        self.statements.extend(other.statements);
    }

    /// How many sources it comes to.
    pub fn count(&self) -> usize {
        1 + if let Maker::Query(query) = &self.maker { query.inputs.len() } else { 0 }
    }

    fn servers(&self) -> Vec<String> {
        match &self.maker {
            Maker::MySql(options) => vec![server(options)],
            Maker::Ready(_) => Vec::new(),
            Maker::Query(query) => query.inputs.iter().flat_map(Self::servers).collect(),
        }
    }
}

/// The same for MySQL sources that one connection can serve.
fn server(options: &Options) -> String {
    sinks::signature(options, |name, value| {
        ["hostname", "username"].contains(&name) || (name == "port" && value != "3306") || name.contains("ssl")
    })
}

/// Makes a job's sources, which share what they can.
pub struct Sources<'a> {
    settings: &'a Settings,
    relays: HashMap<String, Relay>,
    server_ids: HashSet<u32>,
}

impl<'a> Sources<'a> {
    pub fn new<'i>(intakes: impl Iterator<Item = &'i Intake>, settings: &'a Settings) -> Self {
        let mut seen = HashSet::new();
        let shared = intakes.flat_map(Intake::servers).filter(|server| !seen.insert(server.clone()));
        Self { settings, relays: shared.map(|server| (server, Relay::default())).collect(), server_ids: HashSet::new() }
    }

    pub fn make(
        &mut self,
        intake: Intake,
        sink: Fidelity,
        findings: &mut Findings,
    ) -> Option<(Arc<dyn Source>, Rules)> {
        let (source, reads_once): (Arc<dyn Source>, _) = match intake.maker {
            Maker::MySql(options) => (Arc::new(self.mysql(options, &intake.statements, sink, findings)?), false),
            Maker::Ready(source) => (source.clone(), source.is_bounded()),
            Maker::Query(Query { name, circuit, inputs, dimensions, longest_delay }) => {
                let has_state = circuit.has_state();
                let input = |input| {
                    let (source, rules) = self.make(input, Fidelity::Flink, findings)?;
                    Some(Input {
                        source,
                        rules: Arc::new(Rules { reads_once: rules.reads_once || has_state, ..rules }),
                    })
                };
                let inputs = inputs.into_iter().map(input).collect::<Option<_>>()?;
                let junction = Junction::new(name, circuit, inputs, dimensions, longest_delay);
                let reads_once = has_state || junction.is_bounded();
                (Arc::new(junction), reads_once)
            }
        };
        let evolution = Evolution { behavior: self.settings.behavior, ..Evolution::default() };
        let rules = super::rules(Wiring::Statements(intake.statements), evolution, &*source, sink, self.settings);
        Some((source, Rules { reads_once, ..rules }))
    }

    fn mysql(
        &mut self,
        mut options: Options,
        statements: &[Statement],
        sink: Fidelity,
        findings: &mut Findings,
    ) -> Option<MySqlSource> {
        let relay = self.relays.get(&server(&options)).cloned();
        // A server ends a connection when another comes with its id.
        let first_id = options.get("server-id").and_then(|ids| ids.value.split('-').next()?.trim().parse().ok());
        if first_id.is_some_and(|id| !self.server_ids.insert(id)) {
            options.take("server-id");
        }
        let selections = statements.iter().filter_map(|statement| statement.tables.clone()).collect();
        // Each statement has given its own notices.
        let mut again = Findings::default();
        let source = MySqlSource::new(&options, Some(selections), sink, &mut again);
        findings.problems.extend(again.problems);
        Some(source?.sharing(relay))
    }
}
