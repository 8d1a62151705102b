//! From a statement that moves rows to its paths.

use std::sync::Arc;

use rowtide_core::error::unknown;
use rowtide_core::options::{Options, Setting};
use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::target::Place;
use rowtide_core::{Column, DataType, Error, Result, Span, Table, TableId};
use rowtide_expr::Syntax;
use rowtide_plan::{Excerpt, Transform, Work};

use crate::catalog::Object;
use crate::declare::{self, Declared};
use crate::relation::{Heading, Relation, Value};
use crate::script::Session;
use crate::tree::{ColumnDef, ColumnKind, Name, TableHead, Word, Write};
use crate::{Endpoint, Path, WholeDatabase, is_pattern};

type Added = Vec<(String, Span, Syntax, Place)>;

impl Session<'_> {
    pub fn write(&mut self, write: Write, span: &Span) -> Result<Vec<Path>> {
        match write {
            Write::Insert { table, hints, columns, query } => {
                let sink = self.declared(&table, &hints)?;
                self.insert(sink, &columns, self.query(&query)?, span)
            }
            Write::Select(query) => self.select_alone(self.query(&query)?, span),
            Write::TableAsQuery(head, query) => self.create_filled(head, self.query(&query)?, span),
            Write::TableAsTable { head, source, hints, added } => {
                self.table_as_table(head, &source, &hints, added, span)
            }
            Write::DatabaseAsDatabase { name, options, source, hints, tables } => {
                Ok(vec![self.database_as_database((&name, &options), (&source, &hints), tables, span)?])
            }
        }
    }

    fn insert(&self, sink: Declared, listed: &[Word], rows: Relation, span: &Span) -> Result<Vec<Path>> {
        let Declared { endpoint: mut sink, columns } = sink;
        let table = written_table(&sink.table, &columns);
        let names: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
        let mut filled = Vec::new();
        for Word { text, span } in listed {
            let place = table.position(text).ok_or_else(|| unknown("column", text, &names).at(span.clone()))?;
            if filled.contains(&place) {
                return Err(Error::job(format!("`{text}` is listed twice")).remedy("remove one").at(span.clone()));
            }
            filled.push(place);
        }
        if filled.is_empty() {
            filled.extend(0..names.len());
        }
        if filled.len() != rows.headings.len() {
            let (given, wanted) = (rows.headings.len(), filled.len());
            let names: Vec<_> = filled.iter().map(|&place| names[place]).collect();
            return Err(Error::job(format!("the query has {given} columns, and {} takes {wanted}", table.id.name))
                .remedy(format!("select a value for each of: {}", names.join(", ")))
                .at(sink.span));
        }
        let (is_partial, mut values) = (self.connectors.inserts_partially(&sink), Vec::new());
        let mut written = Table { columns: Vec::new(), ..table.clone() };
        for (place, column) in table.columns.iter().enumerate() {
            let value = match filled.iter().position(|filled| *filled == place) {
                Some(index) => {
                    // The engine itself checks the key of a table in a database.
                    let is_checked =
                        table.key.contains(&place) && !matches!(&*sink.connector.value, "print" | "filesystem");
                    self.assign(rows.column(index), column, !column.nullable && !is_checked)
                }
                None if !column.nullable || table.key.contains(&place) => {
                    Err(Error::job("it cannot be NULL, and the INSERT leaves it out").remedy("list it"))
                }
                None if is_partial => continue,
                None => Ok(Value::null(&column.ty)),
            };
            let place = format!("the column `{}` of {}", column.name, table.id.name);
            let mut value = value.map_err(|error| error.within(place).at(sink.span.clone()))?;
            let mut column = column.clone();
            let declared = columns.iter().find(|declared| declared.name.text == column.name);
            if let Some(ColumnDef { kind: ColumnKind::Metadata { key, .. }, .. }) = declared {
                let at_key = |error: Error| error.at(key.span.clone());
                let ty = self.connectors.written_metadata(&sink, &key.text).map_err(at_key)?;
                value = value.assign(&ty, &self.context).map_err(at_key)?;
                column = Column::new(format!("{METADATA_PREFIX}{}", key.text), ty, true);
            }
            values.push((column.name.clone(), value));
            written.columns.push(column);
        }
        written.key = table.key_columns().filter_map(|column| written.position(&column.name)).collect();
        sink.table = Arc::new(written);
        self.paths(rows.project(values), sink, span)
    }

    fn assign(&self, value: Value, to: &Column, is_required: bool) -> Result<Value> {
        if needs_cast(value.expr.ty(), &to.ty) {
            let error = Error::job(format!("it is {}, and the query gives {}", to.ty, value.expr.ty()));
            return Err(error.remedy(format!("write CAST(... AS {}), or check the order of the columns", to.ty)));
        }
        let value = value.assign(&to.ty, &self.context)?;
        if is_required { value.required(&to.name, &self.context) } else { Ok(value) }
    }

    fn select_alone(&mut self, rows: Relation, span: &Span) -> Result<Vec<Path>> {
        self.selects += 1;
        let id = TableId::unqualified(format!("SELECT {}", self.selects));
        let mut taken = std::collections::HashSet::new();
        let column = |(index, Heading { name, ty, .. }): (usize, &Heading)| {
            let name = if taken.insert(name.to_lowercase()) { name.clone() } else { format!("{name} ({})", index + 1) };
            Column::new(name, ty.clone(), true)
        };
        let sink = Endpoint {
            connector: Setting::implied("connector", "print", Some(span.clone())),
            options: Options::default(),
            table: Arc::new(Table::new(id, rows.headings.iter().enumerate().map(column).collect(), Vec::new())),
            in_catalog: None,
            span: span.clone(),
        };
        Ok(self.paths(rows, sink, span)?.into_iter().map(|path| Path { is_select: true, ..path }).collect())
    }

    fn paths(&self, mut rows: Relation, mut sink: Endpoint, span: &Span) -> Result<Vec<Path>> {
        let mut stateful = None;
        if self.needs_circuit(&rows, &sink) {
            let (circuit, output) = self.circuit(rows, &mut sink)?;
            (stateful, rows) = (Some(Box::new(circuit)), output);
        }
        let path = |(source, query)| Path {
            source,
            stateful: stateful.take(),
            sink: sink.clone(),
            work: Work::Query(query),
            whole_database: None,
            is_select: false,
            span: span.clone(),
        };
        Ok(rows.strands.into_iter().filter_map(|strand| strand.finish(sink.table.clone())).map(path).collect())
    }

    /// Where a CREATE TABLE ... AS puts its table: in a server's catalog, or else where its options say.
    fn created(&self, head: &TableHead) -> Result<Endpoint> {
        let on_server = self.catalogs.on_server(self.catalogs.full_name(&head.name)?, &head.options, &head.name);
        match on_server.filter(|_| !head.is_temporary) {
            Some(endpoint) => Ok(endpoint),
            None => {
                let bare = TableHead { key: Vec::new(), partition_key: Vec::new(), ..head.clone() };
                Ok(declare::declared(&bare, &Options::default(), &head.name)?.endpoint)
            }
        }
    }

    fn create_filled(&mut self, mut head: TableHead, rows: Relation, span: &Span) -> Result<Vec<Path>> {
        refuse_columns(&head)?;
        for Heading { name, ty, .. } in &rows.headings {
            let name = Word { text: name.clone(), span: head.name.span.clone() };
            if *ty == DataType::Null {
                return Err(Error::job(format!("`{}` has no type", name.text)).remedy("CAST it").at(name.span));
            }
            let kind = ColumnKind::Stored { ty: ty.clone(), nullable: true };
            head.columns.push(ColumnDef { name, kind, comment: None });
        }
        let head = self.complete(head)?;
        let mut endpoint = self.created(&head)?;
        endpoint.table = Arc::new(Table { id: endpoint.table.id.clone(), ..declare::stored(&head)? });
        if endpoint.in_catalog.is_none() {
            self.catalogs.add(&head.name, Object::Table(Arc::new(head.clone())), head.if_absent, head.is_temporary)?;
        }
        self.insert(Declared { endpoint, columns: head.columns }, &[], rows, span)
    }

    fn table_as_table(
        &mut self,
        mut head: TableHead,
        source: &Name,
        hints: &Options,
        added: Added,
        span: &Span,
    ) -> Result<Vec<Path>> {
        let is_declared = self.catalogs.object(source)?.is_some();
        let followed = self.catalogs.on_server(self.catalogs.full_name(source)?, hints, source);
        let Some(followed) = followed.filter(|endpoint| !is_declared && endpoint.connector.value == "mysql") else {
            let declared = self.declared(source, hints)?;
            let table = declared.endpoint.table.clone();
            if head.key.is_empty() {
                head.key.extend(table.key_names().into_iter().map(|text| Word { text, span: source.span.clone() }));
            }
            return self.create_filled(head, self.stored_and_added(self.scan(declared)?, &table, added)?, span);
        };
        refuse_columns(&head)?;
        let mut transform = Transform::adding(added)?;
        (transform.primary_keys, transform.partition_keys) = (list(&head.key), list(&head.partition_key));
        transform.comment.clone_from(&head.comment);
        let merges = followed.table.id.parts().any(is_pattern);
        Ok(vec![Path {
            source: followed,
            stateful: None,
            sink: self.created(&head)?,
            work: Work::Sync { transform: Box::new(transform), merges },
            whole_database: None,
            is_select: false,
            span: head.name.span,
        }])
    }

    fn stored_and_added(&self, rows: Relation, table: &Table, added: Added) -> Result<Relation> {
        let stored = rows.headings.iter().enumerate().filter(|(_, heading)| table.position(&heading.name).is_some());
        let mut values: Vec<_> = stored.map(|(index, heading)| (heading.name.clone(), rows.column(index))).collect();
        for (name, span, syntax, place) in added {
            let names: Vec<_> = values.iter().map(|(name, _)| name.as_str()).collect();
            let index = match place {
                Place::First => 0,
                Place::Last => values.len(),
                Place::After(other) => {
                    1 + names
                        .iter()
                        .position(|name| *name == other)
                        .ok_or_else(|| unknown("column", &other, &names).at(span))?
                }
            };
            values.insert(index, (name, rows.bind(syntax.whole(), &self.context)?));
        }
        Ok(rows.project(values))
    }

    fn database_as_database(
        &self,
        sink: (&Name, &Options),
        source: (&Name, &Options),
        tables: WholeDatabase,
        span: &Span,
    ) -> Result<Path> {
        let on_server = |(name, options): (&Name, &Options), kinds: &[&str]| {
            let [catalog, database] = self.catalogs.database(name)?;
            let endpoint = self.catalogs.on_server([catalog.clone(), database, String::new()], options, name);
            endpoint.filter(|endpoint| kinds.contains(&endpoint.connector.value.as_str())).ok_or_else(|| {
                Error::job(format!("this database is in `{catalog}`, which is no {} catalog", kinds.join(" or ")))
                    .remedy("write the catalog in front of it")
                    .at(name.span.clone())
            })
        };
        let source = on_server(source, &["mysql"])?;
        let merges = is_pattern(source.table.id.database());
        Ok(Path {
            source,
            stateful: None,
            sink: on_server(sink, &["hologres", "jdbc", "mysql"])?,
            work: Work::Sync { transform: Box::new(Transform::adding(Vec::new())?), merges },
            whole_database: Some(tables),
            is_select: false,
            span: span.clone(),
        })
    }
}

/// The columns that an INSERT fills: the stored ones, with the metadata that is not VIRTUAL among them.
fn written_table(stored: &Table, declared: &[ColumnDef]) -> Table {
    let column = |ColumnDef { name, kind, .. }: &ColumnDef| match kind {
        ColumnKind::Stored { .. } => stored.column(&name.text).cloned(),
        ColumnKind::Metadata { ty, is_virtual: false, .. } => Some(Column::new(&name.text, ty.clone(), true)),
        _ => None,
    };
    let mut table = Table { columns: declared.iter().filter_map(column).collect(), ..stored.clone() };
    table.key = stored.key_columns().filter_map(|column| table.position(&column.name)).collect();
    table
}

/// Flink refuses these and more. The rest are let through, as they keep the value or else fail.
fn needs_cast(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Array(from), Array(to)) => needs_cast(from, to),
        (Map(k1, v1), Map(k2, v2)) => needs_cast(k1, k2) || needs_cast(v1, v2),
        (Row(from), Row(to)) => from.iter().zip(to).any(|((_, from), (_, to))| needs_cast(from, to)),
        (Float | Double | Decimal { scale: 1.., .. }, _) if to.is_integer() => true,
        (Months | Duration, _) => from != to,
        (Time(_), _) => to.is_temporal() && !matches!(to, Time(_)),
        (_, Boolean) => from.is_text() || from.is_numeric(),
        _ => (from.is_text() && to.is_numeric()) || (from.is_binary() && to.is_text()),
    }
}

fn refuse_columns(head: &TableHead) -> Result<()> {
    let Some(column) = head.columns.first() else { return Ok(()) };
    Err(Error::job("CREATE TABLE ... AS takes its columns from its source")
        .remedy("keep only the PRIMARY KEY here")
        .at(column.name.span.clone()))
}

fn list(names: &[Word]) -> Excerpt {
    let text = names.iter().map(|name| name.text.as_str()).collect::<Vec<_>>().join(",");
    let span = names.first().zip(names.last()).map(|(first, last)| first.span.start..last.span.end);
    Excerpt { text, span, offsets: Vec::new() }
}
