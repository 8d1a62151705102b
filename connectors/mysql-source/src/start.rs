//! Finding the place to start from, and the definitions that were in force there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowtide_core::error::Findings;
use rowtide_core::source::Resume;
use rowtide_core::{Error, Fault, Result, TableId};
use rowtide_mysql_catalog::Catalog;

use crate::binlog::Start;
use crate::binlog::point::Point;
use crate::binlog::scan::{self, Found};
use crate::config::Startup;
use crate::history::{Awaited, History, database_changed_by};
use crate::position::{Place, Skip, from_json};
use crate::server::Server;

pub struct Beginning {
    pub place: Place,
    pub history: History,
    /// The place was seen on this server just now.
    pub seen: bool,
}

impl Beginning {
    pub fn start(&self) -> Start<'_> {
        if self.seen { Start::Seen(&self.place.point) } else { Start::Saved(&self.place.point) }
    }
}

/// The definitions of `tables`, and a place at which they were in force.
pub async fn today(server: &Arc<Server>, tables: &[TableId]) -> Result<(Catalog, Point)> {
    let point = server.now().await?;
    let catalog = server.definitions(tables).await?;
    for Found { ddl, .. } in scan::ddl(server, Start::Seen(&point), &server.now().await?).await? {
        if let Some(id) = ddl.tables().iter().find(|id| !ddl.keeps_columns() && tables.binary_search(id).is_ok()) {
            return Err(Error::passing(format!("{id} changed while its definition was being read")));
        }
    }
    Ok((catalog, point))
}

pub async fn first(server: &Arc<Server>) -> Result<Beginning> {
    let (point, skip) = match &server.config.startup {
        Startup::Initial | Startup::Snapshot | Startup::Latest => (server.now().await?, Skip::default()),
        Startup::Earliest => (scan::earliest(server).await?, Skip::default()),
        Startup::Timestamp { millis } => (scan::at_time(server, *millis).await?, Skip::default()),
        Startup::Offset { file, byte, skip } => (scan::at_offset(server, file, *byte).await?, *skip),
        Startup::Gtids { .. } if !server.has_gtids => {
            return Err(Error::lasting("the job starts from a GTID set, but the server has gtid_mode off")
                .remedy("give a file and a position"));
        }
        Startup::Gtids { set, skip } => {
            (Point { server: server.identity.clone(), file: String::new(), byte: 0, gtids: Some(set.clone()) }, *skip)
        }
    };
    // Listed after the place is taken, so that a table created meanwhile is in the list or in the log.
    let (tables, others): (Vec<_>, Vec<_>) =
        server.tables().await?.into_iter().partition(|id| server.config.captures(id));
    let (catalog, now) = today(server, &tables).await?;
    let mut history = History::new(catalog);
    history.members.extend(tables);
    others.iter().for_each(|id| history.catalog.set_unknown(id));

    // Today's definition of a table holds only from after its last change.
    let mut changed = BTreeMap::new();
    for found in scan::ddl(server, Start::Seen(&point), &now).await? {
        database_changed_by(&found.ddl, server).iter().for_each(|name| history.catalog.set_database(name, None));
        let tables =
            found.ddl.tables().into_iter().filter(|id| !found.ddl.keeps_columns() && history.members.contains(id));
        changed.extend(tables.map(|id| (id, found.after.clone())));
    }
    for (id, from) in changed {
        let def = history.member(&id).cloned();
        history.awaited.extend(def.map(|def| Awaited {
            def,
            from,
            joins: true,
            owed_earlier_rows: !server.config.startup.copies(),
        }));
        history.members.remove(&id);
        history.catalog.set_table(&id, None);
    }
    learn_parents(server, &mut history, Some(Start::Seen(&point))).await?;
    Ok(Beginning { place: Place { point, schemas: 0, skip }, history, seen: true })
}

pub async fn resume(
    server: &Arc<Server>,
    resume: Resume,
    captured: &[TableId],
    findings: &mut Findings,
) -> Result<Beginning> {
    let mut history: History = from_json("schema history", &resume.state)?;
    let (saved, mut place): (Place, Place) =
        (from_json("position", &resume.saved_at.0)?, from_json("position", &resume.from.0)?);
    check_succession(server, &place.point).await?;

    history.rewind(place.schemas)?;
    if history.version < place.schemas {
        for found in scan::ddl(server, Start::Saved(&saved.point), &place.point).await? {
            history.arrive(&found.before, server);
            history.apply(&found.ddl, server);
        }
        history.arrive(&place.point, server);
        history.version = place.schemas;
    }

    // The job's patterns may have been edited.
    history.members.retain(|id| server.config.captures(id));
    history.awaited.retain(|awaited| awaited.joins && server.config.captures(&awaited.def.id));
    let mut newcomers: Vec<_> =
        captured.iter().filter(|id| !history.members.contains(id) && history.awaited(id).is_none()).cloned().collect();
    if !server.config.new_tables_on_resume {
        let passed = newcomers
            .drain(..)
            .filter(|id| !server.config.new_tables_while_running || history.catalog.table(id).is_some());
        findings.warnings.extend(passed.map(|id| passed_over(&id, server)));
    }
    history.members.extend(newcomers.extract_if(.., |id| history.catalog.table(id).is_some()));
    if !newcomers.is_empty() {
        await_today(server, &newcomers, &mut history).await?;
        history.arrive(&place.point, server);
    }
    learn_parents(server, &mut history, Some(Start::Saved(&place.point))).await?;
    place.schemas = history.version;
    Ok(Beginning { place, history, seen: false })
}

/// Lets `tables` join the job once the log reaches the present.
pub async fn await_today(server: &Arc<Server>, tables: &[TableId], history: &mut History) -> Result<()> {
    let (catalog, from) = today(server, tables).await?;
    for def in catalog.tables() {
        // A copy makes up for the rows before, and is safer than trusting a CREATE TABLE IF NOT EXISTS on the way.
        if server.config.startup.copies() {
            history.catalog.set_unknown(&def.id);
        }
        history.awaited.push(Awaited { def: def.clone(), from: from.clone(), joins: true, owed_earlier_rows: false });
    }
    Ok(())
}

/// Finds the definitions of the members' parents, whose rows set off cascades, as they were at `start` or are today.
pub async fn learn_parents(server: &Arc<Server>, history: &mut History, start: Option<Start<'_>>) -> Result<()> {
    let parents = history.cascades(server).map(|(_, key)| &key.parent);
    let is_known = |id: &TableId| {
        history.catalog.table(id).is_some() || history.awaited.iter().any(|awaited| awaited.def.id == *id)
    };
    let unknown: BTreeSet<_> = parents.filter(|id| !is_known(id)).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let visible: Vec<_> = server.tables().await?.into_iter().filter(|id| unknown.contains(id)).collect();
    let (catalog, changes) = match start.filter(|_| !visible.is_empty()) {
        Some(start) => {
            let (catalog, now) = today(server, &visible).await?;
            (catalog, scan::ddl(server, start, &now).await?)
        }
        None => (server.definitions(&visible).await?, Vec::new()),
    };
    for def in catalog.tables() {
        match changes.iter().rfind(|found| !found.ddl.keeps_columns() && found.ddl.tables().contains(&def.id)) {
            Some(last) => history.awaited.push(Awaited {
                def: def.clone(),
                from: last.after.clone(),
                joins: false,
                owed_earlier_rows: false,
            }),
            None => history.catalog.set_table(&def.id, Some(def.clone())),
        }
    }
    Ok(())
}

pub fn passed_over(id: &TableId, server: &Server) -> String {
    let why = match server.config.is_scaffolding(id) {
        true => "it is named like the work of a migration tool; name it in the job if it is wanted",
        false => "the job's newly-added-table options are false",
    };
    format!("{id} matches the job's tables but is not captured, as {why}")
}

/// After a failover, the new server must have the history that the target already holds.
pub async fn check_succession(server: &Server, point: &Point) -> Result<()> {
    let has_gtids = point.gtids.is_some() && server.has_gtids;
    if point.server == server.identity || (has_gtids && server.now().await?.has_passed(point)) {
        return Ok(());
    }
    let changed = format!("the job was reading server {} and now reaches {}", point.server, server.identity);
    Err(match has_gtids {
        true => Error::new(Fault::Settling, format!("{changed}, which lacks transactions that the target already has"))
            .remedy(format!("let that server catch up, or {}", crate::START_OVER)),
        false => Error::lasting(format!("{changed}; without GTIDs, its position {point} means nothing there"))
            .remedy(format!("connect to the first server again, or {}", crate::START_OVER)),
    })
}
