//! Choosing a format, and reading its options.

use std::sync::Arc;

use fancy_regex::Regex;
use rowtide_core::error::Findings;
use rowtide_core::options::{self, Options, Setting};
use rowtide_core::{DataType, Error, Result, Table, selector};

use crate::envelope::{self, Envelope};
use crate::filler::Metadatum;
use crate::{Decoder, Encoder, csv, json, legacy, raw};

#[derive(Clone, Copy)]
pub(crate) enum Name {
    Json,
    Csv,
    Raw,
    Changes(envelope::Name),
}

const NAMES: [(&str, Name); 8] = [
    ("json", Name::Json),
    ("csv", Name::Csv),
    ("raw", Name::Raw),
    ("debezium-json", Name::Changes(envelope::Name::Debezium)),
    ("canal-json", Name::Changes(envelope::Name::Canal)),
    ("maxwell-json", Name::Changes(envelope::Name::Maxwell)),
    ("ogg-json", Name::Changes(envelope::Name::Ogg)),
    ("changelog-json", Name::Changes(envelope::Name::Changelog)),
];

/// Flink's other formats.
const ELSEWHERE: &[&str] = &["avro", "avro-confluent", "debezium-avro-confluent", "orc", "parquet", "protobuf"];

/// A format with its options. A table may be both read and written, so those of both directions are accepted.
#[derive(Clone)]
pub struct Format {
    /// What stands before the names of its options, such as `value.json.`.
    pub(crate) prefix: String,
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) ignores_errors: bool,
    pub(crate) legacy: legacy::Settings,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Json(json::Settings, Option<Envelope>),
    Csv(csv::Settings),
    Raw(raw::Settings),
}

impl Format {
    /// Takes `format` and that format's own options out of `options`. Their names start with `prefix`, such as `value.`.
    /// The legacy `format.type` and `format.*` are taken in their place.
    pub fn take(options: &mut Options, prefix: &str, findings: &mut Findings) -> Option<Self> {
        if legacy::is_chosen(options, prefix) {
            return legacy::take(options, prefix, findings);
        }
        let chosen = findings.note(choose(options, prefix));
        options.take(&format!("{prefix}format"));
        let Some(chosen) = chosen else {
            // They would each be reported as unknown, for the one mistake.
            NAMES.iter().for_each(|(name, _)| drop(take_prefixed(options, &format!("{prefix}{name}."))));
            return None;
        };
        Self::take_own(options, prefix, chosen, findings)
    }

    pub(crate) fn take_own(
        options: &mut Options,
        prefix: &str,
        (name, kind): (&'static str, Name),
        findings: &mut Findings,
    ) -> Option<Self> {
        let (prefix, owner) = (format!("{prefix}{name}."), format!("the {name} format"));
        let (own, problems) = (take_prefixed(options, &prefix), findings.problems.len());
        let mut own = own.reader(&owner, findings);
        let ignores_errors = own.flag("ignore-parse-errors").unwrap_or(false);
        let kind = match kind {
            Name::Json => Kind::Json(json::Settings::read_plain(&mut own, ignores_errors), None),
            Name::Csv => Kind::Csv(csv::Settings::read(&mut own)),
            Name::Raw => Kind::Raw(raw::Settings::read(&mut own)),
            Name::Changes(name) => Kind::Json(json::Settings::read(&mut own), Some(Envelope::read(name, &mut own))),
        };
        own.finish();
        let legacy = legacy::Settings::default();
        (findings.problems.len() == problems).then_some(Self { prefix, name, kind, ignores_errors, legacy })
    }

    /// The type of a metadata column that the format named in `options` offers.
    pub fn metadata_type(options: &Options, prefix: &str, key: &str) -> Option<DataType> {
        let Name::Changes(envelope) = choose(options, prefix).ok()?.1 else { return None };
        Metadatum::find(envelope.metadata(), key).map(Metadatum::data_type)
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn ignores_errors(&self) -> bool {
        self.ignores_errors
    }

    /// Whether its messages can be updates and deletes.
    pub fn is_changelog(&self) -> bool {
        matches!(self.kind, Kind::Json(_, Some(_)))
    }

    /// `table` has the columns that the messages hold, and any of the format's metadata columns.
    pub fn decoder(&self, table: Arc<Table>) -> Result<Decoder> {
        self.check(&table)?;
        Decoder::new(self, table)
    }

    pub fn encoder(&self, table: &Table) -> Result<Encoder> {
        self.check(table)?;
        Encoder::new(self, table)
    }

    /// Refuses columns that the format has no way to spell.
    fn check(&self, table: &Table) -> Result<()> {
        self.legacy.check(table, matches!(self.kind, Kind::Csv(_)))?;
        match self.kind {
            Kind::Json(..) => check_columns(table, json::check),
            Kind::Csv(_) => check_columns(table, csv::check),
            Kind::Raw(_) => raw::check_count(table).and_then(|()| check_columns(table, raw::check)),
        }
    }
}

pub(crate) fn check_columns(table: &Table, check: fn(&DataType) -> Result<()>) -> Result<()> {
    let mut columns = table.columns.iter();
    columns.try_for_each(|column| check(&column.ty).map_err(|it| it.within(format_args!("column `{}`", column.name))))
}

fn choose(options: &Options, prefix: &str) -> Result<(&'static str, Name)> {
    let option = format!("{prefix}format");
    let Some(setting) = options.get(&option) else {
        let names = NAMES.map(|(name, _)| name).join(", ");
        let missing = Error::job(format!("the table needs the option `{option}`"));
        return Err(missing.remedy(format!("add it, with one of: {names}")).at(options.span.clone()));
    };
    choose_among(setting, &NAMES)
}

pub(crate) fn choose_among<T: Copy>(setting: &Setting, known: &[(&'static str, T)]) -> Result<(&'static str, T)> {
    let (name, choices) = (setting.value.trim().to_lowercase(), known.iter().map(|&entry| (entry.0, entry)));
    let chosen = options::choice(&name, &choices.collect::<Vec<_>>()).map_err(|error| {
        if ELSEWHERE.contains(&name.as_str()) || NAMES.iter().any(|(other, _)| *other == name) {
            let supported = known.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            return Error::job(format!("the format `{name}` is not supported"))
                .remedy(format!("supported: {supported}"));
        }
        error.within(format_args!("`{}`", setting.name))
    });
    chosen.map_err(|error| error.at(setting.value_span.clone()))
}

/// Moves out the options whose names start with `prefix`, which they lose.
pub(crate) fn take_prefixed(options: &mut Options, prefix: &str) -> Options {
    let has_prefix = |setting: &mut Setting| {
        setting.name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    };
    let taken = options.settings.extract_if(.., has_prefix);
    let settings = taken.map(|setting| Setting { name: setting.name[prefix.len()..].into(), ..setting }).collect();
    Options { settings, span: options.span.clone() }
}

/// A regular expression that must match a whole text, letter case included.
pub fn case_sensitive_pattern(pattern: &str) -> Result<Regex> {
    // Alone first, so that a mistake is shown as the user wrote it.
    selector::whole_match(pattern).and_then(|_| selector::whole_match(&format!("(?-i:{pattern})"))).map_err(|error| {
        error.remedy("write `.*` for any text, and a backslash before a character that is meant as it is")
    })
}
