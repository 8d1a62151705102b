//! The options `format.type` and `format.*`, which go with `connector.type`.

use rowtide_core::error::Findings;
use rowtide_core::options::{self, OptionReader, Options};
use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::{Error, Result, Table};

use crate::format::{Kind, Name, choose_among, take_prefixed};
use crate::{Format, csv, json};

#[derive(Clone, Default)]
pub struct Settings {
    /// An option that declares the fields a second time, and its text.
    schema: Option<(&'static str, String)>,
    /// What follows each message of a topic.
    pub ending: &'static str,
}

pub fn is_chosen(options: &Options, prefix: &str) -> bool {
    options.get(&format!("{prefix}format")).is_none() && options.get(&format!("{prefix}format.type")).is_some()
}

pub fn take(options: &mut Options, prefix: &str, findings: &mut Findings) -> Option<Format> {
    let (prefix, problems) = (format!("{prefix}format."), findings.problems.len());
    let choice = options.take(&format!("{prefix}type"))?;
    let own = take_prefixed(options, &prefix);
    let (name, kind) = findings.note(choose_among(&choice, &[("json", Name::Json), ("csv", Name::Csv)]))?;
    let owner = format!("the legacy {name} format");
    let mut own = own.reader(&owner, findings);
    let ignores_errors = own.flag("ignore-parse-errors").unwrap_or(false);
    let mut legacy = Settings { schema: own.text("schema").map(|text| ("format.schema", text)), ending: "" };
    let kind = if let Name::Csv = kind {
        legacy.ending = line_delimiter(&mut own);
        Kind::Csv(csv::Settings::read(&mut own))
    } else {
        legacy.schema = own.text("json-schema").map(|text| ("format.json-schema", text)).or(legacy.schema);
        Kind::Json(json::Settings::read_legacy(&mut own, ignores_errors), None)
    };
    if own.flag("derive-schema") == Some(false) && legacy.schema.is_none() {
        let error = Error::job("`format.derive-schema` is false, and no option gives the schema");
        own.reject("derive-schema", error.remedy("remove the option"));
    }
    own.only("property-version", &["1"], "there is no other");
    own.finish();
    (findings.problems.len() == problems).then_some(Format { prefix, name, kind, ignores_errors, legacy })
}

fn line_delimiter(options: &mut OptionReader<'_>) -> &'static str {
    let endings = [(r"\n", "\n"), (r"\r", "\r"), (r"\r\n", "\r\n"), ("", "")];
    let parse = |text: &str| options::choice(&text.escape_default().to_string().replace(r"\\", r"\"), &endings);
    options.parse("line-delimiter", parse).unwrap_or("\n")
}

impl Settings {
    /// Flink wants such a schema to agree with the table, so the columns can stand for it.
    pub fn check(&self, table: &Table, goes_by_place: bool) -> Result<()> {
        let Some((option, schema)) = &self.schema else { return Ok(()) };
        let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
        let mut start = 0;
        for name in table.columns.iter().map(|column| &column.name).filter(|name| !name.starts_with(METADATA_PREFIX)) {
            let found = schema.match_indices(name.as_str()).map(|(at, _)| (at, at + name.len())).find(|&(at, end)| {
                at >= start && !schema[..at].ends_with(is_in_name) && !schema[end..].starts_with(is_in_name)
            });
            let (_, end) = found.ok_or_else(|| {
                Error::job(format!("`{option}` does not have the column `{name}` as the table does"))
                    .remedy("remove the option, as the table's columns are the schema")
            })?;
            start = if goes_by_place { end } else { 0 };
        }
        Ok(())
    }
}
