//! The formats that wrap JSON rows in a message which says how they changed.

mod canal;
mod changelog;
mod debezium;
mod maxwell;
mod ogg;

use std::borrow::Cow;

use fancy_regex::Regex;
use rowtide_core::options::OptionReader;
use rowtide_core::value::Value;
use rowtide_core::{ChangeKind, Error, Result};
use rowtide_expr::values::{Json, Member, Step, Stop, fail, shown};

use crate::encoder::Wrapping;
use crate::filler::{Filler, Metadatum, member};
use crate::json;
use crate::rows::{Rows, malformed};

#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    Debezium,
    Canal,
    Maxwell,
    Ogg,
    Changelog,
}

impl Name {
    pub fn metadata(self) -> &'static [Metadatum] {
        match self {
            Self::Debezium => debezium::METADATA,
            Self::Canal => canal::METADATA,
            Self::Maxwell => maxwell::METADATA,
            Self::Ogg => ogg::METADATA,
            Self::Changelog => &[],
        }
    }
}

#[derive(Clone)]
pub struct Envelope {
    pub name: Name,
    includes_schema: bool,
    /// Members of the message, and what each must match for it to count.
    filters: Vec<(&'static str, Regex)>,
}

impl Envelope {
    pub fn read(name: Name, options: &mut OptionReader<'_>) -> Self {
        let includes_schema = name == Name::Debezium && options.flag("schema-include").unwrap_or(false);
        let filters = if name == Name::Canal { canal::filters(options) } else { Vec::new() };
        Self { name, includes_schema, filters }
    }

    pub fn decode(&self, text: &str, filler: &Filler, rows: &mut Rows) -> Step {
        let mut message = Message { members: json::Members::new(), filler, rows };
        json::add_members(text, &mut message.members)?;
        for (name, pattern) in &self.filters {
            if !pattern.is_match(message.text(name)?.as_ref()).unwrap_or(false) {
                return Ok(());
            }
        }
        match self.name {
            Name::Debezium => debezium::decode(&mut message, self.includes_schema),
            Name::Canal => canal::decode(&mut message),
            Name::Maxwell => maxwell::decode(&mut message),
            Name::Ogg => ogg::decode(&mut message),
            Name::Changelog => changelog::decode(&mut message),
        }
    }

    /// As in Flink, all but `changelog-json` write an update as a delete and an insert.
    pub fn wrappings(&self, omits_nulls: bool) -> Result<[Wrapping; 4]> {
        if self.includes_schema {
            let refusal = Error::job("`debezium-json.schema-include` is for reading only");
            return Err(refusal.remedy("remove the option from a table that is written"));
        }
        let kinds = [ChangeKind::Insert, ChangeKind::UpdateBefore, ChangeKind::UpdateAfter, ChangeKind::Delete];
        Ok(kinds.map(|kind| match self.name {
            Name::Debezium => debezium::wrapping(kind, omits_nulls),
            Name::Canal => canal::wrapping(kind),
            Name::Maxwell => maxwell::wrapping(kind),
            Name::Ogg => ogg::wrapping(kind, omits_nulls),
            Name::Changelog => changelog::wrapping(kind),
        }))
    }
}

/// A message that is being read.
struct Message<'a, 'm> {
    members: json::Members<'m>,
    filler: &'a Filler,
    rows: &'a mut Rows,
}

impl<'m> Message<'_, 'm> {
    fn get(&self, name: &str) -> Option<Json<'m>> {
        member(&self.members, name)
    }

    fn require(&self, name: &str) -> Step<Json<'m>> {
        self.get(name).ok_or_else(|| missing(name))
    }

    fn text(&self, name: &str) -> Step<Cow<'m, str>> {
        self.get(name).and_then(Json::unquoted).ok_or_else(|| missing(name))
    }

    /// Adds the row that `objects` make together.
    fn push(&mut self, kind: ChangeKind, objects: &[&str]) -> Step {
        let members: &[Member<'_>] = &self.members;
        self.filler.push(kind, objects, members, self.rows)
    }

    /// Adds the rows of a change that has them in `before` and `after`.
    fn push_images(&mut self, kinds: &[ChangeKind]) -> Step {
        kinds.iter().try_for_each(|&kind| {
            let image = match kind.adds() {
                true => self.get("after").ok_or_else(|| malformed("the change has no `after`")),
                false => self.get("before").ok_or_else(|| {
                    let remedy = "have the database log old rows, in PostgreSQL with REPLICA IDENTITY FULL";
                    fail("the update or delete has no `before`", remedy)
                }),
            };
            self.push(kind, &[image?.0])
        })
    }
}

const UPDATE: &[ChangeKind] = &[ChangeKind::UpdateBefore, ChangeKind::UpdateAfter];

/// For a row in `before` or in `after`, with `rest` as the message's further members.
pub fn image_wrapping(kind: ChangeKind, omits_nulls: bool, rest: &str) -> Wrapping {
    let null = |text| if omits_nulls { "" } else { text };
    match kind.adds() {
        true => Wrapping::around(format!(r#"{{{}"after":"#, null(r#""before":null,"#)), format!(",{rest}}}")),
        false => Wrapping::around(r#"{"before":"#, format!(",{}{rest}}}", null(r#""after":null,"#))),
    }
}

#[cold]
fn missing(name: &str) -> Stop {
    malformed(format!("the message has no `{name}`"))
}

#[cold]
fn unknown_change(name: &str, found: &str, known: &str) -> Stop {
    malformed(format!("`{name}` is {}, not {known}", shown(Value::Text(found))))
}
