//! The schema history: the definitions in force at one place in the log, and how to step back from there.
//!
//! It moves forward with the log's DDL. It must also go back, because a target that lost its last commits resumes
//! from before the checkpoint. Each change therefore counts up a version, which positions carry, and leaves a note
//! of what it replaced.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rowtide_core::change::{ForeignKey, Rows};
use rowtide_core::mysql::Collation;
use rowtide_core::progress::SourceState;
use rowtide_core::{Error, Result, TableId};
use rowtide_mysql_catalog::{Catalog, ColumnChanges, Ddl, Effect, Index, TableChange, TableDef};
use serde::{Deserialize, Serialize};

use crate::binlog::point::Point;
use crate::config::scaffolded;
use crate::decode::hidden_cascades;
use crate::position::to_json;
use crate::server::Server;

/// A target loses seconds of commits at worst, and so never this many schema changes.
const UNDO_STEPS: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub version: u64,
    pub catalog: Catalog,
    /// The tables that are in the job.
    pub members: BTreeSet<TableId>,
    pub awaited: Vec<Awaited>,
    undo: VecDeque<Arc<Undo>>,
}

/// A table whose definition is known only from a place that the log has yet to reach.
#[derive(Clone, Serialize, Deserialize)]
pub struct Awaited {
    pub def: Arc<TableDef>,
    pub from: Point,
    /// If not, it is only the parent of a member.
    pub joins: bool,
    /// Its rows before that place belong to the job. They cannot be read, so the job stops at one.
    pub owed_earlier_rows: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Undo {
    /// Each table's earlier definition, and whether it was a member.
    tables: Vec<(TableId, Option<Arc<TableDef>>, bool)>,
    database: Option<(String, Option<Collation>)>,
    awaited: Vec<Awaited>,
}

/// What a step of the history means for the job.
pub enum Consequence {
    /// A table has joined the job or left it, or a member may have changed.
    Changed(Change),
    /// Some other table's definition has changed.
    Touched(TableId),
    /// A table that matches the job has appeared, but is not captured.
    Passed(TableId),
    /// A table that the job would capture has a definition that cannot be worked out.
    Unknown { id: TableId, is_lost: bool, why: String },
}

pub struct Change {
    pub id: TableId,
    /// Its definition, if it was a member.
    pub before: Option<Arc<TableDef>>,
    pub rows: Rows,
    pub columns: ColumnChanges,
}

impl Change {
    pub fn new(id: TableId, before: Option<Arc<TableDef>>, rows: Rows) -> Self {
        Self { id, before, rows, columns: ColumnChanges::default() }
    }
}

impl History {
    pub fn new(catalog: Catalog) -> Self {
        Self { catalog, ..Self::default() }
    }

    pub fn snapshot(&self) -> SourceState {
        let history = self.clone();
        SourceState::new(move || to_json(&history))
    }

    pub fn member(&self, id: &TableId) -> Option<&Arc<TableDef>> {
        self.catalog.table(id).filter(|_| self.members.contains(id))
    }

    /// The foreign keys by which members' rows change unlogged, and which the job follows.
    pub fn cascades<'a>(&'a self, server: &'a Server) -> impl Iterator<Item = (&'a Arc<TableDef>, &'a ForeignKey)> {
        let tables = self.catalog.tables().filter(|_| server.config.follows_cascades);
        let keys = tables.flat_map(|def| hidden_cascades(def, server).map(move |key| (def, key)));
        keys.filter(|(def, _)| self.members.contains(&def.id))
    }

    /// A table that is to join the job.
    pub fn awaited(&self, id: &TableId) -> Option<&Awaited> {
        self.awaited.iter().find(|awaited| awaited.joins && awaited.def.id == *id)
    }

    /// Gives the net effect on each table: one statement may drop a table and put another in its place.
    pub fn apply(&mut self, ddl: &Ddl, server: &Server) -> Vec<Consequence> {
        let database =
            database_changed_by(ddl, server).map(|name| (name.clone(), self.catalog.database(&name).cloned()));
        let mut undo = Undo { database, ..Undo::default() };
        let mut last_effects = BTreeMap::new();
        for TableChange { id, before, effect } in self.catalog.apply(ddl, &server.catalog).tables {
            let is_new = matches!(effect, Effect::Created { .. });
            match last_effects.entry(id.clone()) {
                Entry::Vacant(place) => {
                    undo.tables.push((id.clone(), before.clone(), self.members.contains(&id)));
                    place.insert((before, effect));
                }
                // A table that is renamed along with its parent is still a new one.
                Entry::Occupied(place)
                    if !is_new
                        && matches!((&place.get().1, &effect), (Effect::Created { .. }, Effect::Altered { .. })) => {}
                Entry::Occupied(mut place) => place.get_mut().1 = effect,
            }
        }
        // The name under which each renamed table began.
        let mut origins = BTreeMap::new();
        for (from, to) in ddl.renames() {
            let origin = origins.remove(from).unwrap_or(from);
            origins.insert(to, origin);
        }
        let mut consequences = Vec::new();
        for (id, (before, effect)) in last_effects {
            match self.members.contains(&id) {
                true => self.follow_member(
                    Change::new(id, before, Rows::Same),
                    effect,
                    ddl,
                    &origins,
                    server,
                    &mut consequences,
                ),
                false => consequences.push(self.follow_other(id, effect, ddl, before, server)),
            }
        }
        self.record(undo);
        consequences
    }

    fn follow_member(
        &mut self,
        mut change: Change,
        effect: Effect,
        ddl: &Ddl,
        origins: &BTreeMap<&TableId, &TableId>,
        server: &Server,
        consequences: &mut Vec<Consequence>,
    ) {
        let (id, origin) = (change.id.clone(), origins.get(&change.id));
        match effect {
            // From an old offset, this may be an index that today's definition already has, or has lost.
            Effect::Unknown(_) if ddl.keeps_columns() => self.catalog.set_table(&id, change.before.clone()),
            Effect::Unknown(why) => {
                // A table that is swapped in is copied anyway, so today's definition will do.
                let is_lost = origin.is_none() || !server.config.startup.copies();
                self.members.remove(&id);
                consequences.push(Consequence::Unknown { id, is_lost, why });
            }
            Effect::Altered { rows, columns, .. } => (change.rows, change.columns) = (rows, columns),
            Effect::Truncated | Effect::Created { empty: true, .. } => change.rows = Rows::Emptied,
            Effect::Created { .. } if origin == Some(&&id) && !ddl.renames().contains(&(&id, &id)) => {}
            Effect::Created { def, .. } => {
                let is_trusted =
                    server.config.trusts_migrations && origin.and_then(|origin| scaffolded(origin)) == Some(id);
                match change.before.as_ref().filter(|_| is_trusted).and_then(|before| migrated_columns(before, &def)) {
                    Some(columns) => change.columns = columns,
                    None => change.rows = Rows::Replaced,
                }
            }
            Effect::Dropped => {
                self.members.remove(&id);
                let heir = origins.iter().find(|(_, origin)| ***origin == id);
                change.rows = heir.map_or(Rows::Emptied, |(&heir, _)| Rows::Moved(heir.clone()));
            }
        }
        consequences.push(Consequence::Changed(change));
    }

    fn follow_other(
        &mut self,
        id: TableId,
        effect: Effect,
        ddl: &Ddl,
        before: Option<Arc<TableDef>>,
        server: &Server,
    ) -> Consequence {
        let (config, is_awaited) = (&server.config, self.awaited(&id).is_some());
        match effect {
            Effect::Unknown(_) if ddl.keeps_columns() && before.is_some() => self.catalog.set_table(&id, before),
            Effect::Unknown(_) if ddl.keeps_columns() => {}
            Effect::Unknown(_) if is_awaited => {
                let awaited = self.awaited.iter_mut().filter(|awaited| awaited.def.id == id);
                awaited.for_each(|awaited| awaited.owed_earlier_rows |= !config.startup.copies());
            }
            Effect::Unknown(why) if config.captures(&id) && config.new_tables_while_running => {
                return Consequence::Unknown { id, is_lost: false, why };
            }
            Effect::Created { def, empty } if config.captures(&id) && !def.sequence => {
                if !config.new_tables_while_running && !is_awaited {
                    return Consequence::Passed(id);
                }
                self.members.insert(id.clone());
                return Consequence::Changed(Change::new(
                    id,
                    None,
                    if empty && !is_awaited { Rows::Emptied } else { Rows::Replaced },
                ));
            }
            Effect::Created { .. } if config.is_scaffolding(&id) => return Consequence::Passed(id),
            _ => {}
        }
        Consequence::Touched(id)
    }

    /// Takes in the awaited tables whose place has been reached.
    pub fn arrive(&mut self, point: &Point, server: &Server) -> Vec<Consequence> {
        let awaited = self.awaited.extract_if(.., |awaited| point.has_passed(&awaited.from)).collect();
        let (mut undo, mut changes, mut touched) = (Undo { awaited, ..Undo::default() }, BTreeMap::new(), Vec::new());
        for Awaited { def, joins, .. } in &undo.awaited {
            let (id, known) = (&def.id, self.catalog.table(&def.id).cloned());
            let before = self.member(id).cloned();
            undo.tables.push((id.clone(), known.clone(), before.is_some()));
            self.members.extend(joins.then(|| id.clone()));
            self.catalog.set_table(id, Some(def.clone()));
            match before {
                Some(before) if same_rows(&before, def) => {
                    changes.entry(id.clone()).or_insert(Change::new(id.clone(), Some(before), Rows::Same));
                }
                before if self.members.contains(id) => {
                    drop(changes.insert(id.clone(), Change::new(id.clone(), before, Rows::Replaced)))
                }
                _ => touched.push(Consequence::Touched(id.clone())),
            }
            // Its rows could not be read until now, so what they did to its children is not known.
            let keys = self.cascades(server).filter(|_| known.is_none());
            for (child, _) in keys.filter(|(child, key)| child.id != *id && key.parent == *id) {
                changes
                    .entry(child.id.clone())
                    .or_insert(Change::new(child.id.clone(), Some(child.clone()), Rows::Same))
                    .rows = Rows::Replaced;
            }
        }
        self.record(undo);
        changes.into_values().map(Consequence::Changed).chain(touched).collect()
    }

    fn record(&mut self, undo: Undo) {
        if !undo.tables.is_empty() || undo.database.is_some() {
            self.version += 1;
            self.undo.push_back(Arc::new(undo));
            self.undo.drain(..self.undo.len().saturating_sub(UNDO_STEPS));
        }
    }

    pub fn rewind(&mut self, version: u64) -> Result<()> {
        while self.version > version {
            let undo = self.undo.pop_back().ok_or_else(|| {
                Error::lasting("the target has gone back further than the saved schema history")
                    .remedy(crate::START_OVER)
            })?;
            for (id, def, member) in undo.tables.iter().rev() {
                self.catalog.set_table(id, def.clone());
                let _ = if *member { self.members.insert(id.clone()) } else { self.members.remove(id) };
            }
            undo.database.iter().for_each(|(name, collation)| self.catalog.set_database(name, collation.clone()));
            self.awaited.extend(undo.awaited.iter().cloned());
            self.version -= 1;
        }
        Ok(())
    }
}

pub fn database_changed_by(ddl: &Ddl, server: &Server) -> Option<String> {
    Catalog::default().apply(ddl, &server.catalog).database
}

/// What a migration did to a table's columns, going by their names. `None` if one may have been renamed, or if a new
/// unique key may have cost rows.
fn migrated_columns(before: &TableDef, after: &TableDef) -> Option<ColumnChanges> {
    let (kept, added): (Vec<_>, Vec<_>) =
        after.columns.iter().map(|column| column.name.clone()).partition(|name| before.column(name).is_some());
    let is_known =
        |index: &Index| !index.unique || before.indexes.iter().any(|old| old.unique && old.parts == index.parts);
    let is_plain = (added.is_empty() || kept.len() == before.columns.len()) && after.indexes.iter().all(is_known);
    is_plain.then(|| ColumnChanges { added, redefined: kept, ..ColumnChanges::default() })
}

/// Whether rows look the same, and are told apart the same, under both definitions.
fn same_rows(a: &TableDef, b: &TableDef) -> bool {
    let columns =
        |def: &TableDef| def.columns.iter().map(|c| (c.name.clone(), c.ty.clone(), c.nullable)).collect::<Vec<_>>();
    columns(a) == columns(b) && a.key().map(|key| &key.parts) == b.key().map(|key| &key.parts)
}
