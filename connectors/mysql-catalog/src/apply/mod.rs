//! Carries out DDL: which tables and databases come, go and change.

mod columns;
mod foreign_keys;
mod indexes;
mod table;
mod types;

use std::sync::Arc;

use rowtide_core::TableId;
use rowtide_core::change::Rows;

use self::table::Context;
use crate::charset::{CharsetSpec, Collations};
use crate::ddl::{AlterTable, Existing, Operation, Partner, TableBody};
use crate::{Applied, Catalog, ColumnChanges, Ddl, Effect, Known, Server, TableChange, TableDef};

pub(crate) fn run(catalog: &mut Catalog, ddl: &Ddl, server: &Server) -> Applied {
    let collations = Collations { server, utf8mb4_default: ddl.utf8mb4_collation };
    let mut run = Run { catalog, ddl, collations, applied: Applied::default() };
    match &*ddl.operation {
        Operation::CreateDatabase { name, existing, charset } => run.create_database(name, *existing, charset),
        Operation::AlterDatabase { charset: Ok(charset), .. } if charset.is_empty() => {}
        Operation::AlterDatabase { name, charset } => run.set_database_charset(name, charset),
        Operation::DropDatabase(name) => run.drop_database(name),
        Operation::CreateTable { id, existing, body } => run.create_table(id, *existing, body),
        Operation::AlterTable(alter) => run.alter_table(alter),
        Operation::RenameTables { pairs, if_exists } => {
            pairs.iter().for_each(|(from, to)| run.rename_table(from, to, *if_exists));
        }
        Operation::DropTables(ids) => ids.iter().for_each(|id| run.drop_table(id)),
        Operation::Truncate(id) => run.record(id, Effect::Truncated),
    }
    run.applied
}

struct Run<'a> {
    catalog: &'a mut Catalog,
    ddl: &'a Ddl,
    collations: Collations<'a>,
    applied: Applied,
}

impl Run<'_> {
    /// Every change to a table goes through here, so the report and the catalog cannot disagree.
    fn record(&mut self, id: &TableId, effect: Effect) {
        let before = self.catalog.table(id).cloned();
        match &effect {
            Effect::Created { def, .. } | Effect::Altered { def, .. } => self.catalog.set_table(id, Some(def.clone())),
            Effect::Truncated => {}
            Effect::Dropped => self.catalog.set_table(id, None),
            Effect::Unknown(_) => self.catalog.set_unknown(id),
        }
        self.applied.tables.push(TableChange { id: id.clone(), before, effect });
    }

    fn record_created(&mut self, id: &TableId, def: Known<TableDef>, empty: bool) {
        self.record(id, def.map_or_else(Effect::Unknown, |def| Effect::Created { def: Arc::new(def), empty }));
    }

    fn record_altered(&mut self, id: &TableId, def: Known<TableDef>, rows: Rows, columns: ColumnChanges) {
        let altered = |def| Effect::Altered { def: Arc::new(def), rows, columns };
        self.record(id, def.map_or_else(Effect::Unknown, altered));
    }

    fn definition(&self, id: &TableId) -> Known<&TableDef> {
        self.catalog.table(id).map(Arc::as_ref).ok_or_else(|| format!("the earlier definition of {id} is not known"))
    }

    fn context(&self) -> Context<'_> {
        Context { catalog: self.catalog, collations: self.collations }
    }

    fn create_database(&mut self, name: &str, existing: Existing, charset: &Known<CharsetSpec>) {
        let has_tables = || self.catalog.tables().any(|table| table.id.database() == name);
        match existing {
            Existing::Keep if self.catalog.database(name).is_some() || has_tables() => return,
            Existing::Replace => self.drop_database(name),
            _ => {}
        }
        self.catalog.set_database(name, self.ddl.server_collation.and_then(|id| self.collations.server.collation(id)));
        self.set_database_charset(name, charset);
    }

    fn set_database_charset(&mut self, name: &str, charset: &Known<CharsetSpec>) {
        let of_server = self.ddl.server_collation.and_then(|id| self.collations.server.collation(id));
        let resolve = |spec| self.collations.resolve(spec, self.catalog.database(name), of_server.as_ref()).ok();
        let collation = charset.as_ref().ok().and_then(resolve);
        self.catalog.set_database(name, collation);
        self.applied.database = Some(name.to_owned());
    }

    fn drop_database(&mut self, name: &str) {
        let all = self.catalog.tables().map(|table| &table.id).chain(&self.catalog.unknown);
        for id in all.filter(|id| id.database() == name).cloned().collect::<Vec<_>>() {
            self.drop_table(&id);
        }
        self.catalog.set_database(name, None);
        self.applied.database = Some(name.to_owned());
    }

    fn create_table(&mut self, id: &TableId, existing: Existing, body: &Known<TableBody>) {
        if existing == Existing::Keep && self.catalog.exists(id) {
            return;
        }
        let def = body.as_ref().map_err(String::clone).and_then(|body| match body {
            TableBody::Like(model) => self.copy_of(model, id),
            TableBody::Defined(changes) => self.context().create(id, changes),
        });
        self.drop_table(id);
        self.record_created(id, def, true);
    }

    fn copy_of(&self, model: &TableId, id: &TableId) -> Known<TableDef> {
        Ok(TableDef { id: id.clone(), foreign_keys: Vec::new(), ..self.definition(model)?.clone() })
    }

    /// A table that the catalog never had is not reported, since `DROP TABLE IF EXISTS` is logged either way.
    fn drop_table(&mut self, id: &TableId) {
        if self.catalog.exists(id) {
            self.record(id, Effect::Dropped);
        }
    }

    fn alter_table(&mut self, alter: &AlterTable) {
        let id = &alter.id;
        if alter.if_exists && !self.catalog.exists(id) {
            return;
        }
        let changes = alter.changes.as_ref().map_err(String::clone);
        let rows = changes.as_ref().map_or(Rows::Same, |changes| changes.rows());
        let altered = changes.and_then(|changes| self.context().alter(self.definition(id)?, changes));
        let (def, columns) = match altered {
            Ok((def, columns)) => (Ok(def), columns),
            Err(why) => (Err(why), ColumnChanges::default()),
        };
        match &alter.rename_to {
            Some(new_id) => self.move_table(id, new_id, def),
            None => self.record_altered(id, def, rows, columns.clone()),
        }
        self.update_children(id, alter.rename_to.as_ref().unwrap_or(id), &columns.renamed);
        match &alter.partner {
            Some((Partner::Exchanged, other)) => {
                self.record_altered(other, self.definition(other).cloned(), Rows::Exchanged, ColumnChanges::default())
            }
            Some((Partner::MadeFromPartition, other)) => {
                let def = self.copy_of(id, other).map(|def| TableDef { partitioned: false, ..def });
                self.record_created(other, def, false);
            }
            Some((Partner::TurnedIntoPartition, other)) => self.drop_table(other),
            None => {}
        }
    }

    fn rename_table(&mut self, from: &TableId, to: &TableId, if_exists: bool) {
        if !if_exists || self.catalog.exists(from) {
            self.move_table(from, to, self.definition(from).cloned());
            self.update_children(from, to, &[]);
        }
    }

    fn move_table(&mut self, from: &TableId, to: &TableId, def: Known<TableDef>) {
        self.drop_table(from);
        self.record_created(to, def.map(|def| foreign_keys::rename_table(def, to)), false);
    }

    /// Points the foreign keys of other tables at their parent's new table and column names.
    fn update_children(&mut self, parent: &TableId, new_id: &TableId, renames: &[(String, String)]) {
        if parent == new_id && renames.is_empty() {
            return;
        }
        let is_child = |table: &TableDef| table.foreign_keys.iter().any(|key| key.parent == *parent);
        let children = self.catalog.tables().filter(|table| table.id != *new_id && is_child(table));
        for before in children.cloned().collect::<Vec<_>>() {
            let mut child = TableDef::clone(&before);
            foreign_keys::follow_parent(&mut child.foreign_keys, parent, new_id, renames);
            if child != *before {
                self.record_altered(&before.id, Ok(child), Rows::Same, ColumnChanges::default());
            }
        }
    }
}
