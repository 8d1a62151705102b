//! A script's statements, taken in turn.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use jiff::tz::TimeZone;
use rowtide_core::error::Findings;
use rowtide_core::options::{Options, Setting};
use rowtide_core::{Error, Result};
use rowtide_expr::{Context, Dialect};
use rowtide_plan::Settings;

use crate::catalog::{Catalogs, Object};
use crate::tree::Statement;
use crate::{Connectors, Endpoint, Script, circle, literal, parse, query};

const ZONE: &str = "table.local-time-zone";

pub struct Session<'a> {
    pub connectors: &'a dyn Connectors,
    pub catalogs: Catalogs,
    pub context: Context,
    pub settings: Settings,
    /// The table of each lookup join so far.
    pub dimensions: RefCell<Vec<Endpoint>>,
    /// How many steps all queries have come to.
    pub steps: Cell<usize>,
    /// How many bare SELECTs there have been.
    pub selects: usize,
}

/// `overrides` are those of the command line. The result is complete only if there are no problems in `findings`.
pub fn read(
    text: &str,
    overrides: &[(String, String)],
    connectors: &dyn Connectors,
    findings: &mut Findings,
) -> Script {
    let Some(statements) = findings.note(parse::script(text)) else { return Script::default() };
    let settings = findings.note(settings(&statements, overrides)).unwrap_or_default();
    let mut script = Script { settings: Settings::read(&settings, findings), ..Script::default() };
    let context = Context { dialect: Dialect::Sql, zone: script.settings.time_zone.clone().unwrap_or(TimeZone::UTC) };
    let mut session = Session {
        connectors,
        catalogs: Catalogs::default(),
        context,
        settings: script.settings.clone(),
        dimensions: RefCell::default(),
        steps: Cell::new(0),
        selects: 0,
    };
    let mut warnings = Vec::new();
    for statement in statements {
        // Later statements may build on a declaration, and would only repeat its mistake.
        let declares = !matches!(statement, Statement::Write { .. });
        if findings.note(session.take(statement, &mut script, &mut warnings)).is_none() && declares {
            break;
        }
    }
    if findings.problems.is_empty() {
        findings.warnings.extend(warnings);
    }
    findings.note(circle::refuse(&script.paths));
    literal::name_by_rows(&mut script.paths);
    if findings.problems.is_empty() && script.paths.is_empty() && script.explained.is_empty() {
        let error = Error::job("the script moves no rows");
        findings.problems.push(error.remedy("add an INSERT INTO, a CREATE TABLE ... AS or a SELECT"));
    }
    script
}

/// One job has one set of settings, wherever they stand.
fn settings(statements: &[Statement], overrides: &[(String, String)]) -> Result<Options> {
    let (mut options, mut zones_in_use) = (Options::default(), Vec::new());
    for statement in statements {
        match statement {
            Statement::Set(setting) => options.set(setting.clone()),
            Statement::Reset(Some(name)) => drop(options.take(name)),
            Statement::Reset(None) => options.settings.clear(),
            Statement::Write { span, .. } => {
                zones_in_use.push((options.get(ZONE).map(|zone| zone.value.clone()), span));
            }
            _ => {}
        }
    }
    let last = options.get(ZONE);
    if let Some((_, span)) = zones_in_use.into_iter().find(|(used, _)| used.as_ref() != last.map(|zone| &zone.value)) {
        return Err(Error::job(format!("`{ZONE}` changes after a query, but one job has one zone"))
            .remedy("set it before the first query, or split the job")
            .at(last.map_or(Some(span.clone()), |zone| zone.name_span.clone())));
    }
    overrides.iter().for_each(|(name, value)| options.set(Setting::implied(name, value, None)));
    Ok(options)
}

impl Session<'_> {
    fn take(&mut self, statement: Statement, script: &mut Script, warnings: &mut Vec<String>) -> Result<()> {
        match statement {
            Statement::Set(_) | Statement::Reset(_) => Ok(()),
            Statement::CreateCatalog { name, options, if_absent } => {
                self.catalogs.create_catalog(name, options, if_absent)
            }
            Statement::CreateDatabase { name, if_absent } => self.catalogs.create_database(&name, if_absent),
            Statement::UseCatalog(name) => self.catalogs.use_catalog(&name),
            Statement::Use(name) => self.catalogs.use_database(&name),
            Statement::Drop { name, if_present } => self.catalogs.remove(&name, if_present),
            Statement::CreateTable(head) => {
                let head = Arc::new(self.complete(head)?);
                let has_connector = ["connector", "connector.type"].iter().any(|name| head.options.get(name).is_some());
                if !head.is_temporary && !has_connector && self.catalogs.is_on_server(&head.name)? {
                    return Err(Error::job("CREATE TABLE on a server is not supported by itself")
                        .remedy("use CREATE TABLE ... AS, or give the table a `connector`")
                        .at(head.name.span.clone()));
                }
                self.catalogs.add(&head.name, Object::Table(head.clone()), head.if_absent, head.is_temporary)
            }
            Statement::CreateView { name, columns, query, if_absent, is_temporary } => {
                let mut view = query.and_then(|query| self.query(&query));
                match &mut view {
                    Ok(view) => query::rename(&mut view.headings, &columns)?,
                    Err(error) => {
                        warnings.push(format!("the view `{}` cannot be used: {}", name.parts.join("."), error.message))
                    }
                }
                self.catalogs.add(&name, Object::View(view), if_absent, is_temporary)
            }
            Statement::Write { write, is_explained, span } => {
                let paths = self.write(*write, &span)?;
                if is_explained { &mut script.explained } else { &mut script.paths }.extend(paths);
                Ok(())
            }
        }
    }
}
