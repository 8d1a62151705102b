//! Filling a table's columns from a JSON object, and its metadata columns from the message around that.

use rowtide_core::table::METADATA_PREFIX;
use rowtide_core::value::Value;
use rowtide_core::{ChangeKind, DataType, Error, Result, Table, temporal};
use rowtide_expr::values::{self, Builder, Json, Member, Step};

use crate::json::{self, Arranged, Reader};
use crate::rows::{Rows, Tolerance, malformed};

pub struct Metadatum {
    pub key: &'static str,
    /// The members that lead to it.
    pub path: &'static [&'static str],
    pub holds: Holds,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Text,
    /// A moment, counted since 1970.
    Millis,
    Seconds,
    /// A moment, as a date and a time.
    UtcTime,
    Texts,
    TextsByName,
    NumbersByName,
}

impl Metadatum {
    pub fn find(offered: &'static [Self], key: &str) -> Option<&'static Self> {
        offered.iter().find(|metadatum| metadatum.key == key)
    }

    pub fn data_type(&self) -> DataType {
        let text = || Box::new(DataType::String);
        match self.holds {
            Holds::Text => DataType::String,
            Holds::Millis | Holds::Seconds => DataType::TimestampLtz(3),
            Holds::UtcTime => DataType::TimestampLtz(6),
            Holds::Texts => DataType::Array(text()),
            Holds::TextsByName => DataType::Map(text(), text()),
            Holds::NumbersByName => DataType::Map(text(), DataType::Int.into()),
        }
    }
}

enum Origin {
    Field(usize),
    Metadata(&'static Metadatum, Reader),
}

pub struct Filler {
    row: Reader,
    origins: Vec<Origin>,
    tolerance: Tolerance,
}

impl Filler {
    pub fn new(
        table: &Table,
        offered: &'static [Metadatum],
        settings: json::Settings,
        tolerance: &Tolerance,
    ) -> Result<Self> {
        let (mut fields, mut origins) = (Vec::new(), Vec::new());
        for column in &table.columns {
            let Some(key) = column.name.strip_prefix(METADATA_PREFIX) else {
                origins.push(Origin::Field(fields.len()));
                fields.push((column.name.clone(), column.ty.clone()));
                continue;
            };
            let metadatum = Metadatum::find(offered, key).ok_or_else(|| no_metadata(key))?;
            origins.push(Origin::Metadata(metadatum, Reader::new(&metadatum.data_type(), settings, tolerance)));
        }
        Ok(Self {
            row: Reader::new(&DataType::Row(fields), settings, tolerance),
            origins,
            tolerance: tolerance.clone(),
        })
    }

    /// Adds the row that the members of `objects` make. Of two with one name, the later counts.
    #[inline]
    pub fn push(&self, kind: ChangeKind, objects: &[&str], envelope: &[Member<'_>], rows: &mut Rows) -> Step {
        let mut values = Arranged::new();
        objects.iter().try_for_each(|object| self.row.arrange(object, &mut values))?;
        rows.push(kind, |column, out| match &self.origins[column] {
            &Origin::Field(place) => self.row.field(place, values[place], out),
            Origin::Metadata(metadatum, reader) => {
                let start = metadatum.path.first().and_then(|name| member(envelope, name));
                match start.and_then(|start| metadatum.path[1..].iter().try_fold(start, |json, name| json.member(name)))
                {
                    None | Some(Json("null")) => out.push(Value::Null),
                    Some(json) if matches!(metadatum.holds, Holds::Millis | Holds::Seconds | Holds::UtcTime) => {
                        self.tolerance.push(out, |out| moment(json, metadatum.holds, out))
                    }
                    Some(json) => reader.read(json, out),
                }
            }
        })
    }
}

pub fn no_metadata(key: &str) -> Error {
    Error::job(format!("the table has no metadata `{key}`")).remedy("remove the column")
}

fn moment(json: Json<'_>, holds: Holds, out: &mut Builder) -> Step {
    let text = json.unquoted().unwrap_or_default();
    let counted = |unit| text.parse::<i64>().ok()?.checked_mul(unit);
    let (micros, form) = match holds {
        Holds::Millis => (counted(1000), "a count of milliseconds"),
        Holds::Seconds => (counted(temporal::MICROS_PER_SECOND), "a count of seconds"),
        _ => (values::timestamp(&text, &[' ', 'T']), "a date and a time"),
    };
    let micros = micros.filter(|&micros| temporal::is_possible_moment(micros));
    out.push(Value::Instant(micros.ok_or_else(|| malformed(format!("it is not {form}")))?))
}

/// The last member of this name, unless it is `null`.
pub fn member<'m>(members: &[Member<'m>], name: &str) -> Option<Json<'m>> {
    members.iter().rev().find(|(key, _)| key == name).map(|(_, value)| *value).filter(|value| value.0 != "null")
}
