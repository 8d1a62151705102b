//! The options of a `kafka` or `upsert-kafka` table. It may be both read and written, so either end reads them all.

mod fields;
mod legacy;
mod scan;
mod write;

use fancy_regex::Regex;
use rowtide_core::error::Findings;
use rowtide_core::options::{OptionReader, Options};
use rowtide_core::{Error, Result, Table};
use rowtide_formats::{Format, case_sensitive_pattern};

pub use self::fields::Fields;
pub use self::scan::{Point, Scan};
pub use self::write::{Guarantee, Partitioner, Write};
use crate::client::Properties;

#[derive(Clone, Copy, PartialEq)]
pub enum Connector {
    Kafka,
    Upsert,
}

pub struct Config {
    pub connector: Connector,
    pub topics: Topics,
    pub properties: Properties,
    pub key_format: Option<Format>,
    pub value_format: Format,
    pub fields: Fields,
    pub scan: Scan,
    pub write: Write,
}

pub enum Topics {
    Named(Vec<String>),
    /// With its text.
    Pattern(Regex, String),
}

impl Connector {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Kafka, Self::Upsert].into_iter().find(|connector| connector.name() == name)
    }

    pub fn name(self) -> &'static str {
        ["kafka", "upsert-kafka"][self as usize]
    }
}

impl Config {
    pub fn read(connector: Connector, table: &Table, options: &Options, findings: &mut Findings) -> Option<Self> {
        let problems = findings.problems.len();
        let mut options = legacy::modernized(options, findings);
        let is_keyed = connector == Connector::Upsert || options.get("key.format").is_some();
        let key_format = is_keyed.then(|| Format::take(&mut options, "key.", findings)).flatten();
        let value_prefix = if connector == Connector::Upsert { "value." } else { value_prefix(&options) };
        if let Some(second) = options.get("value.format").is_some().then(|| options.take("format")).flatten() {
            let both = Error::job("`format` and `value.format` are two names of one option").remedy("remove `format`");
            findings.problems.push(both.at(second.name_span));
        }
        let value_format = Format::take(&mut options, value_prefix, findings);

        let owner = format!("the {} connector", connector.name());
        let mut reader = options.reader(&owner, findings);
        let (topics, properties) = (Topics::read(&mut reader, &options), Properties::read(&mut reader));
        let fields = Fields::read(&mut reader, connector, table, is_keyed);
        let (scan, write) = (Scan::read(&mut reader, connector), Write::read(&mut reader, connector));
        for (name, format) in [("key.format", &key_format), ("value.format", &value_format)] {
            if format.as_ref().is_some_and(Format::is_changelog)
                && (connector == Connector::Upsert || name == "key.format")
            {
                let error = Error::job(format!("`{name}` of {owner} must be a format of plain rows"));
                reader.reject(name, error.remedy("use `json`, `csv` or `raw`"));
            }
        }
        if connector == Connector::Kafka
            && !table.key.is_empty()
            && value_format.as_ref().is_some_and(|it| !it.is_changelog())
        {
            let error = Error::job("a `kafka` table whose format holds only inserts cannot have a PRIMARY KEY");
            reader.reject("", error.remedy("remove the key, or use the connector `upsert-kafka`"));
        }
        reader.finish();
        (findings.problems.len() == problems).then_some(Self {
            connector,
            topics: topics?,
            properties: properties?,
            key_format,
            value_format: value_format?,
            fields,
            scan,
            write,
        })
    }

    /// Without secrets.
    pub fn describe(&self) -> String {
        format!("kafka://{}/{}", self.properties.servers, self.topics)
    }
}

impl std::fmt::Display for Topics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Named(names) => f.write_str(&names.join(";")),
            Self::Pattern(_, text) => f.write_str(text),
        }
    }
}

/// What the names of the value's format and of its options start with.
pub fn value_prefix(options: &Options) -> &'static str {
    if options.get("value.format").is_some() { "value." } else { "" }
}

impl Topics {
    fn read(reader: &mut OptionReader<'_>, options: &Options) -> Option<Self> {
        let pattern =
            reader.parse("topic-pattern", |text| Ok(Self::Pattern(case_sensitive_pattern(text)?, text.into())));
        if options.get("topic-pattern").is_none() {
            return reader.require("topic", names).map(Self::Named);
        }
        reader.parse("topic", |_| {
            Err::<(), _>(Error::job("there is a `topic-pattern` too").remedy("remove one of them"))
        });
        pattern
    }

    pub fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == topic),
            Self::Pattern(pattern, _) => {
                !["__consumer_offsets", "__transaction_state", "__share_group_state"].contains(&topic)
                    && !topic.starts_with(rowtide_core::sink::OWN_TABLE_PREFIX)
                    && pattern.is_match(topic).unwrap_or(false)
            }
        }
    }
}

fn names(text: &str) -> Result<Vec<String>> {
    let names = list(text);
    if names.is_empty() {
        return Err(Error::job("the value is empty").remedy("name a topic"));
    }
    names.into_iter().map(topic_name).collect()
}

/// Refuses what Kafka would.
pub fn topic_name(name: &str) -> Result<String> {
    let is_legal = (1..=249).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && ![".", ".."].contains(&name);
    is_legal.then(|| name.to_owned()).ok_or_else(|| {
        Error::job(format!("`{name}` cannot be the name of a topic"))
            .remedy("use up to 249 letters, digits, `.`, `_` and `-`, and put `;` between several names")
    })
}

fn list(text: &str) -> Vec<&str> {
    text.split(';').map(str::trim).filter(|item| !item.is_empty()).collect()
}
