//! A table's definition, with all that is needed to decode its rows.

use std::sync::Arc;

use rowtide_core::change::ForeignKey;
use rowtide_core::mysql::{LobSize, MySqlType};
use rowtide_core::table::Metadata;
use rowtide_core::{Column, Result, Table};
use rowtide_mysql_catalog::{ColumnDef, GARBLED, TableDef};
use rowtide_mysql_client::sql;

use super::charset::Charset;
use super::json::Style;
use crate::config::MetadataField;
use crate::server::Server;

pub struct Shape {
    pub def: Arc<TableDef>,
    pub table: Arc<Table>,
    pub(super) charsets: Vec<Charset>,
    /// Of ENUM and SET columns. `None` is a label that could not be learnt.
    pub(super) labels: Vec<Arc<[Option<String>]>>,
    pub(super) json: Style,
    /// Whether rows are rolled back with their transaction, and can be read from a snapshot.
    pub transactional: bool,
}

impl Shape {
    pub async fn load(def: Arc<TableDef>, server: &Server) -> Result<Arc<Self>> {
        let table = Arc::new(Self::table(&def, server));
        let (mut charsets, mut labels) = (Vec::new(), Vec::new());
        for column in &def.columns {
            let place = || format!("{}, column `{}`", def.id, column.name);
            charsets.push(match column.ty.collation() {
                // Only labels can be binary here, and those are read as text.
                Some(collation) if collation.charset != "binary" => {
                    server.charset(&collation.charset).await.map_err(|e| e.within(place()))?
                }
                _ => Charset::Utf8,
            });
            labels.push(learn_labels(&def, column, server).await?);
        }
        // A keyless row is found again by its text, which must then not depend on where it was read.
        let json = Style {
            compact: server.config.compact_json && !table.key.is_empty(),
            old_server: !server.version.is_mysql_since(8, 0, 0),
        };
        let transactional = !matches!(def.engine.as_str(), "myisam" | "aria" | "memory" | "heap" | "csv" | "archive");
        Ok(Arc::new(Self { def, table, charsets, labels, json, transactional }))
    }

    /// The table as the rest of the job sees it.
    pub fn table(def: &TableDef, server: &Server) -> Table {
        let config = &server.config;
        let column = |column: &ColumnDef| {
            let native = match &column.ty {
                MySqlType::Enum(labels, collation) | MySqlType::Set(labels, collation)
                    if labels.iter().any(|l| is_doubtful(&column.ty, l)) =>
                {
                    MySqlType::Text(LobSize::Regular, collation.clone())
                }
                ty => ty.clone(),
            };
            Column {
                native: Some(native),
                default: column.default.clone(),
                comment: column.comment.clone().filter(|_| config.comments),
                ..Column::new(&column.name, column.ty.flink(config.tinyint1_is_boolean), column.nullable)
            }
        };
        let mut table = Table::new(def.id.clone(), def.columns.iter().map(column).collect(), Vec::new());
        for part in def.key().map_or(&[][..], |key| &key.parts) {
            if let Some(index) = part.column.as_ref().and_then(|name| table.position(name)) {
                table.columns[index].key_prefix = part.prefix;
                table.key.push(index);
            }
        }
        let constant = |name: &str, value: &str| Metadata::Constant { name: name.into(), value: value.into() };
        let metadata = config.metadata.iter().map(|field| match field {
            MetadataField::ChangeTime => Metadata::ChangeTime,
            MetadataField::Database => constant("database_name", def.id.database()),
            MetadataField::Table => constant("table_name", &def.id.name),
        });
        Table {
            comment: def.comment.clone().filter(|_| config.comments),
            metadata: metadata.collect(),
            foreign_keys: hidden_cascades(def, server).cloned().collect(),
            ..table
        }
    }

    /// Some of the columns, as a table with no key.
    pub fn project(&self, columns: &[usize]) -> Self {
        fn pick<T: Clone>(all: &[T], columns: &[usize]) -> Vec<T> {
            columns.iter().map(|&column| all[column].clone()).collect()
        }
        Self {
            def: Arc::new(TableDef { columns: pick(&self.def.columns, columns), ..(*self.def).clone() }),
            table: Arc::new(Table::new(self.table.id.clone(), pick(&self.table.columns, columns), Vec::new())),
            charsets: pick(&self.charsets, columns),
            labels: pick(&self.labels, columns),
            ..*self
        }
    }

    /// The columns as a query lists them. `*` would leave out invisible ones.
    pub fn select_list(&self) -> String {
        self.table.columns.iter().map(|column| sql::name(&column.name)).collect::<Vec<_>>().join(", ")
    }
}

/// The foreign keys that change a table's rows without a word in the binlog.
pub fn hidden_cascades<'a>(def: &'a TableDef, server: &Server) -> impl Iterator<Item = &'a ForeignKey> + use<'a> {
    let are_hidden = !server.logs_cascades() && def.engine == "innodb";
    def.foreign_keys.iter().filter(move |key| are_hidden && key.cascades())
}

/// The server's catalog shows characters beyond U+FFFF as `?`.
fn is_doubtful(ty: &MySqlType, label: &str) -> bool {
    let has_more = |charset: &str| matches!(charset, "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030");
    label.contains(GARBLED) || (label.contains('?') && ty.collation().is_some_and(|c| has_more(&c.charset)))
}

/// Doubtful labels are taken from the rows that hold them.
async fn learn_labels(def: &TableDef, column: &ColumnDef, server: &Server) -> Result<Arc<[Option<String>]>> {
    let (MySqlType::Enum(declared, _) | MySqlType::Set(declared, _)) = &column.ty else { return Ok(Arc::default()) };
    let mut labels: Vec<_> =
        declared.iter().map(|label| (!is_doubtful(&column.ty, label)).then(|| label.clone())).collect();
    if labels.contains(&None) {
        let name = sql::name(&column.name);
        let query =
            format!("SELECT DISTINCT CAST({name} + 0 AS UNSIGNED), CONCAT({name}) FROM {}", sql::table(&def.id));
        for row in server.connect().await?.query(&query).await? {
            let (number, text) = (row.number::<u64>(0).unwrap_or(0), row.text(1));
            let found: Vec<(usize, &str)> = match column.ty {
                MySqlType::Enum(..) => vec![((number as usize).wrapping_sub(1), &text)],
                _ => (0..64).filter(|bit| number >> bit & 1 == 1).zip(text.split(',')).collect(),
            };
            for (index, label) in found {
                labels.get_mut(index).map(|slot| slot.get_or_insert_with(|| label.to_owned()));
            }
        }
    }
    Ok(labels.into())
}
