//! JSON values into arrays.

use std::borrow::Cow;

use foldhash::HashMap;
use indexmap::IndexMap;
use rowtide_core::DataType;
use rowtide_core::value::Value;
use rowtide_expr::values::{self, Builder, Form, Json, Member, Opened, Step, fail};
use smallvec::SmallVec;

use super::Settings;
use crate::rows::{Tolerance, malformed, within};

/// The value of each field of a row. Only a very wide one needs the heap.
pub type Arranged<'m> = SmallVec<[Option<Json<'m>>; 128]>;
pub type Members<'m> = SmallVec<[Member<'m>; 16]>;

/// Reads the values of one type.
pub struct Reader {
    ty: DataType,
    /// For an array's elements, a map's values, or each field of a row.
    children: Vec<Reader>,
    /// The places of a row's fields.
    places: HashMap<String, usize>,
    settings: Settings,
    tolerance: Tolerance,
}

impl Reader {
    pub fn new(ty: &DataType, settings: Settings, tolerance: &Tolerance) -> Self {
        let child = |ty| Self::new(ty, settings, tolerance);
        let (children, places) = match ty {
            DataType::Array(inner) | DataType::Map(_, inner) => (vec![child(inner)], HashMap::default()),
            DataType::Row(fields) => {
                fields.iter().enumerate().map(|(place, (name, ty))| (child(ty), (name.clone(), place))).unzip()
            }
            _ => Default::default(),
        };
        Self { ty: ty.clone(), children, places, settings, tolerance: tolerance.clone() }
    }

    /// Puts each member of `object` in the place of its field, over what is there.
    #[inline]
    pub fn arrange<'m>(&self, object: &'m str, values: &mut Arranged<'m>) -> Step {
        let DataType::Row(fields) = &self.ty else { return Ok(()) };
        values.resize(fields.len(), None);
        let (values, mut next) = (values.as_mut_slice(), 0);
        let read = Json::each_member(object, |key, value| {
            // Members mostly come in the order of the fields, which saves the look-up.
            let in_order = fields.get(next).is_some_and(|(name, _)| *name == key).then_some(next);
            if let Some(place) = in_order.or_else(|| self.places.get(key.as_ref()).copied()) {
                (values[place], next) = (Some(value), place + 1);
            }
        });
        read.map_err(|error| not_json("an object", &error))
    }

    #[inline]
    pub fn field(&self, place: usize, value: Option<Json<'_>>, out: &mut Builder) -> Step {
        match value {
            Some(value) => self.children[place].read(value, out),
            None if self.settings.needs_all_fields => {
                Err(fail("it is missing, and `fail-on-missing-field` is set", "add it to the record"))
            }
            None => out.push(Value::Null),
        }
    }

    #[inline]
    pub fn read(&self, json: Json<'_>, out: &mut Builder) -> Step {
        match json.0 {
            "null" => out.push(Value::Null),
            digits
                if self.ty.is_integer()
                    && let Some(number) = digits.parse().ok().filter(|&number| values::holds(&self.ty, number)) =>
            {
                out.push(Value::Int(number))
            }
            _ => self.tolerance.push(out, |out| self.present(json, out)),
        }
    }

    fn present(&self, json: Json<'_>, out: &mut Builder) -> Step {
        let (ty, style) = (&self.ty, self.settings.style);
        match ty {
            DataType::Variant => out.write(|out| json.write(Form::Variant { duplicates: true }, 0, out)),
            _ if ty.is_nested() => self.nested(json, out),
            _ if !json.is_scalar() && ty.is_text() => out.write(|out| json.write(Form::Jackson, 0, out)),
            _ if !json.is_scalar() => Err(style.unreadable(json.0, ty)),
            DataType::Int | DataType::BigInt if let Some(whole) = without_fraction(json) => style.read(&whole, ty, out),
            _ => style.read(&json.unquoted().ok_or_else(|| style.unreadable(json.0, ty))?, ty, out),
        }
    }

    fn nested(&self, json: Json<'_>, out: &mut Builder) -> Step {
        match &self.ty {
            DataType::Array(_) if json.0.starts_with('[') => {
                out.list(|out| elements(json.0)?.into_iter().try_for_each(|item| self.children[0].read(item, out)))
            }
            DataType::Map(..) if let Opened::Object(members) = json.open() => out.list(|out| {
                members.into_iter().collect::<IndexMap<_, _>>().into_iter().try_for_each(|(key, value)| {
                    out.entry(|part, out| match part {
                        0 => out.push(Value::Text(&key)),
                        _ => self.children[0].read(value, out),
                    })
                })
            }),
            DataType::Row(fields) if json.0.starts_with('{') => {
                let mut values = Arranged::new();
                self.arrange(json.0, &mut values)?;
                out.row(|place, out| {
                    self.field(place, values[place], out).map_err(|stop| within(stop, "field", &fields[place].0))
                })
            }
            _ => Err(self.settings.style.unreadable(json.0, &self.ty)),
        }
    }
}

/// The whole part of a number that has a fraction or an exponent.
fn without_fraction(json: Json<'_>) -> Option<Cow<'_, str>> {
    if !json.0.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
        return None;
    }
    json.0.parse::<f64>().ok()?;
    Some(match json.0.split_once('.') {
        Some((whole, fraction)) if !fraction.contains(['e', 'E']) => whole.into(),
        // A double would lose digits.
        _ => (values::parse_decimal(json.0, 18)?? / 10i128.pow(18)).to_string().into(),
    })
}

/// Of what should be an object, and may not even be JSON.
pub fn add_members<'m>(text: &'m str, members: &mut Members<'m>) -> Step {
    Json::each_member(text, |key, value| members.push((key, value))).map_err(|error| not_json("an object", &error))
}

pub fn elements(text: &str) -> Step<SmallVec<[Json<'_>; 8]>> {
    let mut elements = SmallVec::new();
    Json::each_element(text, |element| elements.push(element)).map_err(|error| not_json("an array", &error))?;
    Ok(elements)
}

#[cold]
fn not_json(wanted: &str, error: &serde_json::Error) -> rowtide_expr::values::Stop {
    let text = error.to_string();
    // Its line number counts within the message, and would be taken for the file's.
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    match error.is_data() {
        true => malformed(format!("the JSON is not {wanted}")),
        false => fail(
            format!("the JSON is not valid at byte {}: {cause}", error.column()),
            "write each record as one JSON object, in a file on a line of its own",
        ),
    }
}

/// Flink takes a bare tab or line break within a string. `None` if there is no such thing.
#[cold]
pub fn with_controls_escaped(text: &str) -> Option<String> {
    let (mut escaped, mut in_string, mut after_backslash) = (String::new(), false, false);
    for character in text.chars() {
        match character {
            ..' ' if in_string => escaped += &format!("\\u{:04x}", u32::from(character)),
            _ => escaped.push(character),
        }
        in_string ^= character == '"' && !after_backslash;
        after_backslash = character == '\\' && !after_backslash;
    }
    (escaped.len() > text.len()).then_some(escaped)
}
