//! The MySQL and MariaDB source.
//!
//! `start` finds the place to read from and the definitions in force there. From then on one task, `follow`, reads
//! the `binlog` and keeps the schema `history`, while `backfill` weaves in the existing rows. Both `decode` straight
//! into Arrow. Nothing is ever locked or written at the source.

mod backfill;
mod binlog;
mod config;
mod decode;
mod follow;
mod history;
mod position;
mod requirements;
mod server;
mod start;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::selector::Selection;
use rowtide_core::sink::Fidelity;
use rowtide_core::source::{Opened, ReadContext, Reader, Resume, Source, Survey};
use rowtide_core::{Result, Table, TableId};

pub use crate::binlog::Relay;
use crate::binlog::{Log, Seat, Start, Ticket};
use crate::config::{Config, Startup};
use crate::decode::Shape;
use crate::follow::Hindsight;
use crate::history::History;
use crate::server::Server;
use crate::start::Beginning;

/// The remedy where the log cannot bring the target up to date.
const START_OVER: &str = "run the job with --fresh to copy its tables again";

pub struct MySqlSource {
    config: Arc<Config>,
    hindsight: Hindsight,
    seat: Option<Seat>,
}

impl MySqlSource {
    /// `None` if the options have mistakes, which are then in `findings`. With no `selections`, the options name the tables.
    pub fn new(
        options: &Options,
        selections: Option<Vec<Selection>>,
        sink: Fidelity,
        findings: &mut Findings,
    ) -> Option<Self> {
        let mut options = options.reader("the mysql source", findings);
        let config = Config::read(&mut options, selections, sink);
        options.finish();
        Some(Self { config: Arc::new(config?), hindsight: Hindsight::default(), seat: None })
    }

    pub fn sharing(self, relay: Option<Relay>) -> Self {
        Self { seat: relay.as_ref().map(Relay::seat), ..self }
    }

    /// The tables that match today.
    pub async fn tables(&self) -> Result<Vec<Arc<Table>>> {
        let server = Server::reach(self.config.clone()).await?;
        shapes(&server, |id| self.config.captures(id)).await
    }

    /// Reaches and checks the server. Returns the tables that match today, and whether there is a binlog to read.
    async fn reach(&self, first_run: bool, findings: &mut Findings) -> Result<(Arc<Server>, Vec<TableId>, bool)> {
        let server = Server::reach(self.config.clone()).await?;
        let (captured, others): (Vec<_>, Vec<_>) =
            server.tables().await?.into_iter().partition(|id| self.config.captures(id));
        findings.warnings.extend(
            others.iter().filter(|id| self.config.is_scaffolding(id)).map(|id| start::passed_over(id, &server)),
        );
        let matches_none = |selection: &&Selection| !captured.iter().any(|table| selection.matches(table));
        for selection in self.config.selections.iter().filter(matches_none) {
            let problem = requirements::no_match(&server, selection).await?;
            match first_run {
                true => findings.problems.push(problem),
                false if self.config.is_sql => findings.warnings.push(problem.message),
                false => {}
            }
        }
        let has_binlog = server.check(&captured, findings).await?;
        Ok((server, captured, has_binlog))
    }

    fn survey(&self, server: &Server, history: &History, findings: &mut Findings) -> Survey {
        let defs = history.members.iter().filter_map(|table| history.member(table));
        let tables = defs
            .inspect(|def| requirements::vet(def, history, server, findings))
            .map(|def| Arc::new(Shape::table(def, server)));
        Survey { server: server.identity.to_string(), tables: tables.collect(), copies: self.config.startup.copies() }
    }
}

#[async_trait]
impl Source for MySqlSource {
    fn describe(&self) -> String {
        self.config.address.to_string()
    }

    fn captures(&self, table: &TableId) -> bool {
        self.config.captures(table)
    }

    fn is_bounded(&self) -> bool {
        self.config.startup == Startup::Snapshot
    }

    fn launch_retries(&self) -> usize {
        self.config.launch_retries
    }

    fn hides_schema_changes(&self) -> bool {
        self.config.hides_schema_changes
    }

    async fn check(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Survey> {
        let (server, captured, has_binlog) = self.reach(resume.is_none(), findings).await?;
        // Flows that share one connection do not each try another.
        if has_binlog && !(self.seat.is_some() && server.grants_binlog().await) {
            findings.note(Log::open(&server, Start::Seen(&server.now().await?), None).await);
        }
        let mut history = match resume.filter(|_| has_binlog) {
            Some(resume) => start::resume(&server, resume, &captured, findings).await?.history,
            None => {
                let mut history = History::new(server.definitions(&captured).await?);
                history.members.extend(captured);
                start::learn_parents(&server, &mut history, None).await?;
                history
            }
        };
        // A run takes the awaited tables in as soon as it has caught up.
        for awaited in history.awaited.clone().into_iter().filter(|awaited| awaited.joins) {
            history.members.insert(awaited.def.id.clone());
            history.catalog.set_table(&awaited.def.id.clone(), Some(awaited.def));
        }
        Ok(self.survey(&server, &history, findings))
    }

    async fn today(&self, tables: &[TableId]) -> Result<Vec<Arc<Table>>> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let server = Server::reach(self.config.clone()).await?;
        let wanted: BTreeSet<_> = tables.iter().collect();
        shapes(&server, |id| wanted.contains(id)).await
    }

    async fn open(&self, resume: Option<Resume>, findings: &mut Findings) -> Result<Option<Opened>> {
        let ticket = self.seat.as_ref().map(Seat::ticket);
        let (server, captured, _) = self.reach(resume.is_none(), findings).await?;
        if !findings.problems.is_empty() {
            return Ok(None);
        }
        let beginning = match resume {
            Some(resume) => start::resume(&server, resume, &captured, findings).await?,
            None => start::first(&server).await?,
        };
        let server_id = self.config.server_id.unwrap_or_else(config::any_server_id);
        let access = match ticket {
            Some(ticket) => Access::Shared(ticket),
            None => Access::Own(Box::new(Log::open(&server, beginning.start(), Some(server_id)).await?)),
        };
        let history = &beginning.history;
        Ok(Some(Opened {
            survey: self.survey(&server, history, findings),
            position: beginning.place.position(),
            state: history.snapshot(),
            reader: Box::new(MySqlReader { server, access, beginning, hindsight: self.hindsight.clone() }),
        }))
    }
}

async fn shapes(server: &Server, is_wanted: impl Fn(&TableId) -> bool) -> Result<Vec<Arc<Table>>> {
    let existing: Vec<_> = server.tables().await?.into_iter().filter(is_wanted).collect();
    Ok(server.definitions(&existing).await?.tables().map(|def| Arc::new(Shape::table(def, server))).collect())
}

enum Access {
    Own(Box<Log>),
    /// Flows get ready one at a time, so the others can be waited for only once this one runs.
    Shared(Ticket),
}

struct MySqlReader {
    server: Arc<Server>,
    access: Access,
    beginning: Beginning,
    hindsight: Hindsight,
}

#[async_trait]
impl Reader for MySqlReader {
    async fn run(self: Box<Self>, context: ReadContext) -> Result<()> {
        let Self { server, access, beginning, hindsight } = *self;
        let (log, mut ticket) = match access {
            Access::Own(log) => (*log, None),
            Access::Shared(ticket) => {
                let share = Log::share(&server, beginning.start(), &ticket.seat, &context.spill_folder);
                let Some(log) = context.stop.run_until_cancelled(share).await else { return Ok(()) };
                (log?, Some(ticket))
            }
        };
        follow::run(server, log, beginning.history, beginning.place.skip, hindsight, context).await?;
        ticket.iter_mut().for_each(|ticket| ticket.is_last = true);
        Ok(())
    }
}
