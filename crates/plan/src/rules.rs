//! What a job says, in either language, and what that makes of one source table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowtide_core::selector::Selection;
use rowtide_core::sink::Fidelity;
use rowtide_core::{Error, Fault, Result, Span, Table, TableId};

use crate::{Evolution, Field, Program, Query, Routes, Transform, branch, query, transform};

#[derive(Clone, Debug)]
pub struct Rules {
    pub wiring: Wiring,
    pub evolution: Evolution,
    pub fidelity: Fidelity,
    /// The zone in which transforms read moments.
    pub zone: jiff::tz::TimeZone,
    /// The targets that other flows of the job write too.
    pub shared: BTreeSet<TableId>,
    /// No row can come a second time: the source is read once to its end, or a query's state is made of it or gives it.
    pub reads_once: bool,
}

#[derive(Clone, Debug)]
pub enum Wiring {
    /// Every captured table is transformed, and then routed.
    Pipeline {
        transforms: Vec<Transform>,
        routes: Routes,
    },
    Statements(Vec<Statement>),
}

/// One path of a SQL statement, from some source tables to a target.
#[derive(Clone, Debug)]
pub struct Statement {
    /// `None` for a source that has just one table.
    pub tables: Option<Selection>,
    pub target: TableId,
    /// Each table goes to a target of its own name, in the schema of `target`.
    pub keeps_names: bool,
    pub work: Work,
    pub span: Option<Span>,
}

#[derive(Clone, Debug)]
pub enum Work {
    /// The target takes the tables' own columns, and follows their changes.
    Sync {
        transform: Box<Transform>,
        merges: bool,
    },
    Query(Query),
}

/// A source table's way into one target.
#[derive(Clone)]
pub struct Outlet {
    pub target: TableId,
    pub program: Arc<Program>,
    /// The rules could send another table there too.
    pub(crate) merges: bool,
    pub(crate) span: Option<Span>,
}

impl Rules {
    pub fn bind(&self, table: &Arc<Table>) -> Result<Vec<Outlet>> {
        let statements = match &self.wiring {
            Wiring::Statements(statements) => statements,
            Wiring::Pipeline { transforms, routes } => {
                let program = Arc::new(branch::bind(self, table, &transform::applying(transforms, &table.id))?);
                let outlet = |routed: crate::route::Routed| Outlet {
                    target: routed.target,
                    program: program.clone(),
                    merges: routed.merges,
                    span: routed.span,
                };
                return Ok(routes.apply(&table.id)?.into_iter().map(outlet).collect());
            }
        };
        let mut reading: Vec<_> = statements
            .iter()
            .filter(|statement| statement.reads(&table.id))
            .map(|statement| (statement.target_of(&table.id), statement))
            .collect();
        reading.iter().try_for_each(|(_, statement)| statement.check_fills_alike(statements))?;
        reading.sort_by(|a, b| a.0.cmp(&b.0));
        reading.chunk_by(|a, b| a.0 == b.0).map(|group| self.outlet(table, group)).collect()
    }

    /// `group` has the statements that take one table to one target.
    fn outlet(&self, table: &Arc<Table>, group: &[(TableId, &Statement)]) -> Result<Outlet> {
        let ((target, first), (_, last)) = (&group[0], &group[group.len() - 1]);
        let queries: Option<Vec<_>> = group
            .iter()
            .map(|(_, statement)| if let Work::Query(query) = &statement.work { Some(query) } else { None })
            .collect();
        let (program, merges) = match (queries, &first.work) {
            (Some(queries), _) => (query::bind(&queries, table, self.fidelity)?, false),
            (None, Work::Sync { transform, merges }) if group.len() == 1 => {
                (branch::bind(self, table, &[transform])?, *merges)
            }
            _ => {
                let twice =
                    Error::job(format!("two statements write {} to {target}, and one of them creates it", table.id));
                return Err(twice
                    .remedy("remove one, or leave the table out of the other with EXCLUDING")
                    .at(last.span.clone()));
            }
        };
        Ok(Outlet { target: target.clone(), program: Arc::new(program), merges, span: first.span.clone() })
    }

    /// Whether some target takes every change as an insert.
    pub fn appends(&self) -> bool {
        self.queries().any(|query| query.scan.appends)
    }

    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        let statements = if let Wiring::Statements(statements) = &self.wiring { &statements[..] } else { &[] };
        statements.iter().filter_map(|it| if let Work::Query(query) = &it.work { Some(query) } else { None })
    }

    /// What the user should know of how the rules meet the tables that there are.
    pub(crate) fn remarks(&self, tables: &[Arc<Table>]) -> Vec<String> {
        match &self.wiring {
            Wiring::Pipeline { transforms, routes } => {
                let names: Vec<_> = tables.iter().map(|table| &table.id).collect();
                let transforms = transforms.iter().filter(|rule| !names.iter().any(|table| rule.matches(table)));
                let unused = routes.unused(&names).map(|source| ("route from", source));
                let unused = unused.chain(transforms.map(|rule| ("transform of", rule.source.as_str())));
                unused.map(|(what, source)| format!("the {what} `{source}` matches no captured table")).collect()
            }
            Wiring::Statements(statements) => {
                let each = |statement: &Statement| {
                    statement.missing_columns(tables).into_iter().chain(statement.shared_keys(tables))
                };
                let mut remarks: Vec<_> = statements.iter().flat_map(each).collect();
                remarks.sort();
                remarks.dedup();
                remarks
            }
        }
    }
}

/// For a target that needs rows which are behind a source that is read once.
pub(crate) fn read_before(source: &TableId, target: &TableId, why: &str) -> Error {
    Error::new(Fault::Stale, format!("an earlier run has read {source}, whose rows {target} now needs, as {why}"))
        .remedy("empty the job's targets and run it with --fresh, or give the statement a job of its own")
}

impl Statement {
    fn reads(&self, table: &TableId) -> bool {
        self.tables.as_ref().is_none_or(|tables| tables.matches(table))
    }

    fn target_of(&self, table: &TableId) -> TableId {
        TableId { name: if self.keeps_names { &table.name } else { &self.target.name }.clone(), ..self.target.clone() }
    }

    /// Rows are written whole, so each statement would blank the columns that only the other fills.
    fn check_fills_alike(&self, all: &[Self]) -> Result<()> {
        let columns = |statement: &Self| match &statement.work {
            Work::Query(query) => {
                Some(query.target.columns.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", "))
            }
            Work::Sync { .. } => None,
        };
        let Some(ours) = columns(self) else { return Ok(()) };
        let first = all.iter().filter(|other| other.target == self.target).find_map(columns);
        let Some(theirs) = first.filter(|theirs| *theirs != ours) else { return Ok(()) };
        Err(Error::job(format!(
            "filling different columns of {} from several statements is not supported: ({theirs}) and ({ours})",
            self.target
        ))
        .remedy("give each statement a table of its own, and join them in a view")
        .at(self.span.clone()))
    }

    fn shared_keys(&self, tables: &[Arc<Table>]) -> Option<String> {
        let Work::Query(query) = &self.work else { return None };
        let key = query.target.key.iter().flat_map(|&column| &query.traces[column].reads);
        let [has_database, has_table] = [Field::Database, Field::Table]
            .map(|wanted| key.clone().any(|&field| query.scan.fields[field].0 == wanted));
        let mut seen = BTreeMap::new();
        let mut ids = tables.iter().map(|table| &table.id).filter(|id| !query.target.key.is_empty() && self.reads(id));
        let (first, second) = ids.find_map(|id| {
            Some((seen.insert((has_database.then(|| id.database()), has_table.then_some(&id.name)), id)?, id))
        })?;
        Some(format!(
            "the key of {} does not tell {first} from {second}, so their rows must not share keys; if they may, add the metadata `database_name` and `table_name` to it",
            self.target
        ))
    }

    fn missing_columns(&self, tables: &[Arc<Table>]) -> Vec<String> {
        let Work::Query(query) = &self.work else { return Vec::new() };
        let tables: Vec<_> = tables.iter().filter(|table| self.reads(&table.id)).collect();
        let missing = |(field, ..): &(Field, _, _)| {
            let Field::Column(name) = field else { return None };
            let table = tables.iter().find(|table| table.position(name).is_none())?;
            Some(format!("{} has no column `{name}`, which is therefore read as NULL", table.id))
        };
        query.scan.fields.iter().filter_map(missing).collect()
    }
}
