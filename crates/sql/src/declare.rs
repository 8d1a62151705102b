//! Tables that the script declares, or finds in a server's catalog.

use std::sync::Arc;

use rowtide_core::error::unknown;
use rowtide_core::options::{self, Options};
use rowtide_core::source::Changes;
use rowtide_core::table::{METADATA_PREFIX, same_name};
use rowtide_core::{Column, DataType, Error, Result, Table, TableId};
use rowtide_expr::common_type;
use rowtide_plan::{Field, Scan};

use crate::catalog::Object;
use crate::relation::{Relation, Value};
use crate::script::Session;
use crate::tree::{ColumnDef, ColumnKind, Name, TableHead, Word};
use crate::{Endpoint, is_pattern};

const APPENDS: &str = "scan.read-changelog-as-append-only.enabled";
const METADATA_COLUMNS: &str = "catalog.table.metadata-columns";

/// A table with its columns as the script sees them.
pub struct Declared {
    pub endpoint: Endpoint,
    pub columns: Vec<ColumnDef>,
}

impl Session<'_> {
    /// Fills in what the table takes from another with LIKE, and finds the mistakes that need no connector.
    pub fn complete(&self, mut head: TableHead) -> Result<TableHead> {
        if let Some(like) = head.like.take() {
            let other = self.declared(&like.table, &Options::default())?;
            let takes = |part: &str| {
                let choice = |part: &str| like.choices.iter().rfind(|(_, named)| *named == part);
                choice(part).or(choice("ALL")).is_none_or(|(how, _)| *how != "EXCLUDING")
            };
            let mut columns = other.columns;
            columns.retain(|column| match column.kind {
                ColumnKind::Stored { .. } => true,
                ColumnKind::Computed(_) => takes("GENERATED"),
                ColumnKind::Metadata { .. } => takes("METADATA"),
            });
            // A column that overwrites another takes its place.
            for column in columns.iter_mut().filter(|column| !matches!(column.kind, ColumnKind::Stored { .. })) {
                if let Some(own) = head.columns.iter().position(|own| own.name.text == column.name.text) {
                    *column = head.columns.remove(own);
                }
            }
            head.columns.splice(..0, columns);
            let words = |names: Vec<String>| names.into_iter().map(|text| Word { text, span: like.table.span.clone() });
            let Endpoint { connector, options, table, in_catalog, .. } = other.endpoint;
            if head.key.is_empty() && takes("CONSTRAINTS") {
                head.key.extend(words(table.key_names()));
            }
            if head.partition_key.is_empty() && takes("PARTITIONS") {
                head.partition_key.extend(words(table.partition_key.clone()));
            }
            if takes("OPTIONS") && in_catalog.is_none() {
                let inherited = options.settings.into_iter().chain((!connector.value.is_empty()).then_some(connector));
                let inherited: Vec<_> = inherited.filter(|setting| head.options.get(&setting.name).is_none()).collect();
                head.options.settings.extend(inherited);
            }
        }
        crate::query::limit_columns(head.columns.len(), &head.name.span)?;
        let mut names = std::collections::HashSet::new();
        if let Some(ColumnDef { name, .. }) = head.columns.iter().find(|column| !names.insert(&column.name.text)) {
            let twice = Error::job(format!("the table has two columns `{}`", name.text));
            return Err(twice.remedy("remove or rename one").at(name.span.clone()));
        }
        stored(&head).map(|_| head)
    }

    pub fn declared(&self, name: &Name, hints: &Options) -> Result<Declared> {
        match self.catalogs.object(name)? {
            Some(Object::Table(head)) => declared(head, hints, name),
            Some(Object::View(_)) => {
                let error = Error::job(format!("`{}` is a view", name.parts.join(".")));
                Err(error.remedy("name a table here").at(name.span.clone()))
            }
            None => match self.catalogs.on_server(self.catalogs.full_name(name)?, hints, name) {
                Some(endpoint) => self.described(endpoint),
                None => Err(self.catalogs.unknown_table(name)),
            },
        }
    }

    fn described(&self, mut endpoint: Endpoint) -> Result<Declared> {
        let metadata = endpoint.options.take(METADATA_COLUMNS).map(|setting| setting.value).unwrap_or_default();
        let mut plain = endpoint.clone();
        plain.options.take(APPENDS);
        let shards = self.connectors.describe(&plain)?;
        let (id, span) = (endpoint.table.id.clone(), endpoint.span.clone());
        let Some(first) = shards.first() else {
            let error = Error::job(format!("the catalog has no table {id}"));
            return Err(error.remedy("check the name, and that the account may read it").at(span));
        };
        let mut table = Table::new(id, Vec::new(), first.key.clone());
        for column in shards.iter().flat_map(|shard| &shard.columns) {
            match table.columns.iter_mut().find(|known| same_name(&known.name, &column.name)) {
                Some(known) => known.ty = common_type(&known.ty, &column.ty).unwrap_or(DataType::String),
                None => table.columns.push(Column::new(&column.name, column.ty.clone(), true)),
            }
        }
        table.key.iter().for_each(|&column| table.columns[column].nullable = false);
        let word = |text: &str| Word { text: text.into(), span: span.clone() };
        let column = |name: &str, kind| ColumnDef { name: word(name), kind, comment: None };
        let metadata_column = |name: &str, key: &str| {
            let (_, ty) = self.connectors.metadata(&endpoint, key).map_err(|error| error.at(span.clone()))?;
            Ok::<_, Error>(column(name, ColumnKind::Metadata { ty, key: word(key), is_virtual: true }))
        };
        let mut columns = Vec::new();
        if endpoint.connector.value == "mysql" && table.id.parts().any(is_pattern) {
            columns =
                vec![metadata_column("_db_name", "database_name")?, metadata_column("_table_name", "table_name")?];
        }
        let stored =
            |stored: &Column| column(&stored.name, ColumnKind::Stored { ty: stored.ty.clone(), nullable: true });
        columns.extend(table.columns.iter().map(stored));
        for key in metadata.split(';').map(str::trim).filter(|key| !key.is_empty()) {
            columns.push(metadata_column(key, key)?);
        }
        endpoint.table = Arc::new(table);
        Ok(Declared { endpoint, columns })
    }

    /// All of a table's columns, the computed ones included.
    pub fn scan(&self, Declared { mut endpoint, columns }: Declared) -> Result<Relation> {
        let (mut fields, mut names) = (Vec::new(), Vec::new());
        for ColumnDef { name, kind, .. } in &columns {
            let (field, ty) = match kind {
                ColumnKind::Computed(_) => continue,
                ColumnKind::Stored { ty, .. } => (Field::Column(name.text.clone()), ty),
                ColumnKind::Metadata { ty, key, .. } => {
                    let found = self.connectors.metadata(&endpoint, &key.text);
                    let (field, own_type) = found.map_err(|error| error.at(key.span.clone()))?;
                    if let Field::Column(name) = &field
                        && name.starts_with(METADATA_PREFIX)
                        && endpoint.table.position(name).is_none()
                    {
                        Arc::make_mut(&mut endpoint.table).columns.push(Column::new(name, own_type, true));
                    }
                    (field, ty)
                }
            };
            fields.push((field, ty.clone(), Some(name.span.clone())));
            names.push(name.text.clone());
        }
        let appends = endpoint.is_mysql().then(|| endpoint.options.take(APPENDS)).flatten();
        let appends = appends.map(|flag| options::flag(&flag.value).map_err(|error| error.at(flag.value_span)));
        // The source reports a mistake in it.
        let server_zone =
            endpoint.options.get("server-time-zone").and_then(|zone| options::java::time_zone(zone.value.trim()).ok());
        let scan =
            Scan { fields, appends: appends.transpose()?.unwrap_or(false), context: self.context.clone(), server_zone };
        if self.changes_of(&endpoint, &scan) == Changes::Upserts && endpoint.table.key.is_empty() {
            let error = Error::job("without a key, a change that comes twice cannot be told from two changes");
            return Err(error.remedy("give the table a PRIMARY KEY").at(endpoint.span));
        }
        let relation = Relation::scan(endpoint, scan, names);
        let mut stored = 0..;
        let value = |ColumnDef { name, kind, .. }: &ColumnDef| {
            let value = match kind {
                ColumnKind::Computed(syntax) => relation.bind(syntax.whole(), &self.context)?,
                _ => relation.column(stored.next().unwrap_or_default()),
            };
            Ok((name.text.clone(), value))
        };
        let values: Vec<(String, Value)> = columns.iter().map(value).collect::<Result<_>>()?;
        Ok(relation.project(values))
    }
}

pub fn declared(head: &TableHead, hints: &Options, at: &Name) -> Result<Declared> {
    let mut options = head.options.overlaid(hints);
    // A table that only lends its columns to others needs no connector.
    let none = || options::Setting::implied("connector", "", Some(head.name.span.clone()));
    let mut connector = options.take("connector").or_else(|| options.take("connector.type")).unwrap_or_else(none);
    connector.value = connector.value.trim().to_lowercase();
    let table = Arc::new(stored(head)?);
    let endpoint = Endpoint { connector, options, table, in_catalog: None, span: at.span.clone() };
    Ok(Declared { endpoint, columns: head.columns.clone() })
}

/// The table of the columns that a connector stores.
pub fn stored(head: &TableHead) -> Result<Table> {
    let column = |ColumnDef { name, kind, comment }: &ColumnDef| {
        let ColumnKind::Stored { ty, nullable } = kind else { return None };
        Some(Column { comment: comment.clone(), ..Column::new(&name.text, ty.clone(), *nullable) })
    };
    let id = TableId::unqualified(head.name.parts.last().cloned().unwrap_or_default());
    let mut table = Table::new(id, head.columns.iter().filter_map(column).collect(), Vec::new());
    let place = |word: &Word| {
        table.position(&word.text).ok_or_else(|| {
            let known: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
            unknown("stored column", &word.text, &known).at(word.span.clone())
        })
    };
    let key: Vec<_> = head.key.iter().map(place).collect::<Result<_>>()?;
    let partition_key = head.partition_key.iter().map(|word| Ok(table.columns[place(word)?].name.clone()));
    table.partition_key = partition_key.collect::<Result<_>>()?;
    for index in key {
        table.columns[index].nullable = false;
        table.key.extend((!table.key.contains(&index)).then_some(index));
    }
    table.comment.clone_from(&head.comment);
    Ok(table)
}
