//! The messages of Flink CDC's pipelines. Unlike those of SQL they name their table, and hold both rows of an update.

mod schema;

use rowtide_core::error::Findings;
use rowtide_core::options::{Options, Setting};
use rowtide_core::{ChangeKind, Result, Table};
use serde_json::json;

use crate::encoder::Wrapping;
use crate::envelope::image_wrapping;
use crate::format::{Name, check_columns, choose_among, take_prefixed};
use crate::{Encoder, Format, json};

#[derive(Clone, Copy, PartialEq)]
enum Envelope {
    Debezium,
    Canal,
}

const KEYS: [(&str, Name); 2] = [("json", Name::Json), ("csv", Name::Csv)];
const VALUES: [(&str, Envelope); 2] = [("debezium-json", Envelope::Debezium), ("canal-json", Envelope::Canal)];

pub struct PipelineFormats {
    pub key: Format,
    name: &'static str,
    envelope: Envelope,
    settings: json::Settings,
    includes_schema: bool,
}

impl PipelineFormats {
    /// Takes `key.format`, `value.format` and the options of those two out of `options`.
    pub fn take(options: &mut Options, findings: &mut Findings) -> Option<Self> {
        let mut choice = |name, default| options.take(name).unwrap_or_else(|| Setting::implied(name, default, None));
        let (key, value) = (choice("key.format", KEYS[0].0), choice("value.format", VALUES[0].0));
        let (key, value) = (findings.note(choose_among(&key, &KEYS)), findings.note(choose_among(&value, &VALUES)));
        let key = key.and_then(|key| Format::take_own(options, "", key, findings));
        let (name, envelope) = value?;
        let (own, owner) = (take_prefixed(options, &format!("{name}.")), format!("a pipeline's {name} format"));
        let mut own = own.reader(&owner, findings);
        let settings = json::Settings::read(&mut own);
        let includes_schema = envelope == Envelope::Debezium && own.flag("include-schema.enabled").unwrap_or(false);
        own.finish();
        Some(Self { key: key?, name, envelope, settings, includes_schema })
    }

    /// An update is one message, which is that of its second row.
    pub fn value_encoder(&self, table: &Table) -> Result<Encoder> {
        check_columns(table, json::check)?;
        let [insert, update, delete] = match self.envelope {
            Envelope::Debezium => self.debezium(table),
            Envelope::Canal => self.canal(table),
        };
        Ok(Encoder::wrapped(self.name, table, self.settings, [insert, delete.clone(), update, delete]))
    }

    /// The members that name the table.
    fn names(&self, table: &Table, database: &str) -> String {
        let name = format!(r#""table":{}"#, json!(table.id.name));
        match &table.id.schema {
            None if self.settings.omits_nulls => name,
            schema => format!(r#""{database}":{},{name}"#, json!(schema)),
        }
    }

    fn debezium(&self, table: &Table) -> [Wrapping; 3] {
        let rest = |op| format!(r#""op":"{op}","source":{{{}}}"#, self.names(table, "db"));
        let image = |kind, op| image_wrapping(kind, self.settings.omits_nulls, &rest(op));
        let between = Some(r#","after":"#.into());
        let update = Wrapping { between, ..Wrapping::around(r#"{"before":"#, format!(",{}}}", rest("u"))) };
        let mut wrappings = [image(ChangeKind::Insert, "c"), update, image(ChangeKind::Delete, "d")];
        if self.includes_schema {
            let start = format!(r#"{{"schema":{},"payload":"#, schema::of(table));
            for Wrapping { before, after, .. } in &mut wrappings {
                before.insert_str(0, &start);
                after.push('}');
            }
        }
        wrappings
    }

    fn canal(&self, table: &Table) -> [Wrapping; 3] {
        let (names, key) = (self.names(table, "database"), json!(table.key_names()));
        let after = |kind| format!(r#"],"type":"{kind}",{names},"pkNames":{key}}}"#);
        let alone = if self.settings.omits_nulls { r#"{"data":["# } else { r#"{"old":null,"data":["# };
        let between = Some(r#"],"data":["#.into());
        let update = Wrapping { between, ..Wrapping::around(r#"{"old":["#, after("UPDATE")) };
        [Wrapping::around(alone, after("INSERT")), update, Wrapping::around(alone, after("DELETE"))]
    }
}
