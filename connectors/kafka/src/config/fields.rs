//! Which of a table's columns are in a message's key, and which in its value.

use rowtide_core::error::unknown;
use rowtide_core::options::OptionReader;
use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::{Column, Error, Result, Table};

use super::{Connector, list};

/// Places in the table. Metadata columns are in neither list.
pub struct Fields {
    pub key: Vec<usize>,
    pub value: Vec<usize>,
    prefix: String,
}

impl Fields {
    pub(super) fn read(options: &mut OptionReader<'_>, connector: Connector, table: &Table, is_keyed: bool) -> Self {
        let stored: Vec<_> =
            (0..table.columns.len()).filter(|&it| !table.columns[it].name.starts_with(METADATA_PREFIX)).collect();
        let places = |text: &str| -> Result<Vec<usize>> {
            let names: Vec<_> = stored.iter().map(|&place| table.columns[place].name.as_str()).collect();
            let place = |name| {
                table
                    .position(name)
                    .filter(|it| stored.contains(it))
                    .ok_or_else(|| unknown("stored column", name, &names))
            };
            rowtide_core::options::text(text)?;
            list(text).into_iter().map(place).collect()
        };
        let key = match (connector, is_keyed) {
            (Connector::Upsert, _) => {
                if table.key.is_empty() {
                    let error = Error::job("an `upsert-kafka` table needs a PRIMARY KEY");
                    options.reject("", error.remedy("declare the columns of the message's key as one"));
                }
                Some(table.key.clone())
            }
            (_, true) => options.require("key.fields", places),
            (_, false) => {
                options.parse("key.fields", |_| Err(Error::job("the table has no `key.format`").remedy("add one")))
            }
        };
        let key = key.unwrap_or_default();
        let prefix = options.parse("key.fields-prefix", |text| Ok(text.to_owned())).unwrap_or_default();
        let leaves_key = options.choice("value.fields-include", &[("ALL", false), ("EXCEPT_KEY", true)]) == Some(true);
        if let Some(column) = key.iter().map(|&place| &table.columns[place]).find(|it| !it.name.starts_with(&prefix)) {
            let error = Error::job(format!("the key's column `{}` does not start with `{prefix}`", column.name));
            options.reject("key.fields-prefix", error.remedy("rename the column"));
        } else if !prefix.is_empty() && !leaves_key {
            let error = Error::job("with `key.fields-prefix`, the value cannot hold the key's columns");
            options.reject("key.fields-prefix", error.remedy("set `value.fields-include` to `EXCEPT_KEY`"));
        }
        let value = stored.into_iter().filter(|place| !(leaves_key && key.contains(place))).collect();
        Self { key, value, prefix }
    }

    /// The key's columns, under the names that they have in a message.
    pub fn key_table(&self, table: &Table) -> Table {
        let column = |&place: &usize| {
            let column = &table.columns[place];
            Column { name: column.name.strip_prefix(&self.prefix).unwrap_or(&column.name).to_owned(), ..column.clone() }
        };
        Table::new(table.id.clone(), self.key.iter().map(column).collect(), Vec::new())
    }

    /// The value's columns, with as much of the table's key as is among them.
    pub fn value_table(&self, table: &Table) -> Table {
        let key = table.key.iter().filter_map(|column| self.value.iter().position(|place| place == column)).collect();
        Table::new(table.id.clone(), self.value.iter().map(|&place| table.columns[place].clone()).collect(), key)
    }
}
