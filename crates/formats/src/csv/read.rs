//! CSV records into rows.

use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::value::Value;
use rowtide_core::{ChangeKind, DataType, Result, Table};
use rowtide_expr::values::{Builder, Step, fail};

use super::Settings;
use super::split::Record;
use crate::filler::no_metadata;
use crate::rows::{Rows, Tolerance, within};

pub struct Reader {
    settings: Settings,
    types: Vec<DataType>,
    tolerance: Tolerance,
    record: Record,
}

impl Reader {
    pub fn new(table: &Table, settings: Settings, tolerance: Tolerance) -> Result<Self> {
        if let Some(key) = table.columns.iter().find_map(|column| column.name.strip_prefix(METADATA_PREFIX)) {
            return Err(no_metadata(key));
        }
        let types = table.columns.iter().map(|column| column.ty.clone()).collect();
        Ok(Self { settings, types, tolerance, record: Record::default() })
    }

    /// Whether it waits for the next line of a record.
    pub fn is_within_record(&self) -> bool {
        self.record.is_begun()
    }

    pub fn drop_record(&mut self) {
        self.record.clear();
    }

    pub fn decode(&mut self, line: &str, may_go_on: bool, rows: &mut Rows) -> Step {
        let text = line.trim_end_matches(['\n', '\r']);
        if !self.is_within_record() {
            let start = text.trim_start_matches(|c| c == ' ' && c != self.settings.delimiter);
            if start.is_empty() || (self.settings.allows_comments && start.starts_with('#')) {
                return Ok(());
            }
        }
        self.record.feed(text, &self.settings);
        if may_go_on && self.record.is_open() {
            self.record.feed(&line[text.len()..], &self.settings);
            return Ok(());
        }
        let pushed = self.record.finish().and_then(|fields| self.push(fields, rows));
        self.drop_record();
        pushed
    }

    fn push(&self, fields: usize, rows: &mut Rows) -> Step {
        let columns = self.types.len();
        let ends_in_delimiter = fields == columns + 1 && self.record.field(columns) == Some("");
        if (fields > columns && !ends_in_delimiter) || (fields < columns && !self.tolerance.ignores_errors) {
            let cause = format!("the table has {columns} columns, but the record has fields for {fields}");
            return Err(fail(cause, "check the columns and `csv.field-delimiter`"));
        }
        if fields < columns {
            self.tolerance.nulled.add((columns - fields) as u64);
        }
        rows.push(ChangeKind::Insert, |column, out| self.value(self.record.field(column), &self.types[column], out))
    }

    #[inline]
    fn value(&self, text: Option<&str>, ty: &DataType, out: &mut Builder) -> Step {
        let has_empty_value = || ty.is_text() || ty.is_binary() || matches!(ty, DataType::Boolean | DataType::Array(_));
        match text.filter(|&text| Some(text) != self.settings.null.as_deref()) {
            Some(text) if !text.is_empty() || has_empty_value() => {
                self.tolerance.push(out, |out| self.present(text, ty, out))
            }
            _ => out.push(Value::Null),
        }
    }

    fn present(&self, text: &str, ty: &DataType, out: &mut Builder) -> Step {
        let parts = || text.split(self.settings.element_delimiter.as_str()).filter(|_| !text.is_empty());
        match ty {
            DataType::Array(element) => {
                out.list(|out| parts().try_for_each(|part| self.value(Some(part), element, out)))
            }
            DataType::Row(fields) if self.tolerance.ignores_errors || parts().count() == fields.len() => {
                let mut parts = parts();
                out.row(|place, out| {
                    let (name, ty) = &fields[place];
                    self.value(parts.next(), ty, out).map_err(|stop| within(stop, "field", name))
                })
            }
            _ => self.settings.style.read(text, ty, out),
        }
    }
}
