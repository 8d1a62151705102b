//! JSON text, which is taken apart only as far as it is looked into. Numbers keep their digits.

use std::borrow::Cow;
use std::fmt;

use indexmap::IndexMap;
use rowtide_core::java;
use rowtide_core::value::Value;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::write::{write_list, write_object, write_string};
use crate::kernel::{Step, fail};

/// Opening a value reads all of it, so this also bounds how often a byte is read.
const DEEPEST: usize = 200;

/// Valid JSON, with no blanks around it.
#[derive(Clone, Copy)]
pub struct Json<'a>(pub &'a str);

pub type Member<'a> = (Cow<'a, str>, Json<'a>);

pub enum Opened<'a> {
    Scalar,
    Array(Vec<Json<'a>>),
    /// A key may come more than once.
    Object(Vec<Member<'a>>),
}

/// How a document is written out again.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// As Flink's JSON functions do: a number with a fraction or an exponent is written as a double.
    Jackson,
    /// As a VARIANT holds it: with sorted keys, and perhaps with no key twice.
    Variant { duplicates: bool },
}

pub fn check_depth(depth: usize) -> Step {
    if depth > DEEPEST {
        Err(fail(format!("the JSON is nested more than {DEEPEST} deep"), "leave out such rows"))
    } else {
        Ok(())
    }
}

impl<'a> Json<'a> {
    pub fn whole(text: &'a str) -> Option<Self> {
        serde_json::from_str::<&RawValue>(text).ok().map(|raw| Self(raw.get()))
    }

    /// Like Flink, passes over what follows the first value.
    pub fn first(text: &'a str) -> Option<Self> {
        serde_json::Deserializer::from_str(text).into_iter::<&RawValue>().next()?.ok().map(|raw| Self(raw.get()))
    }

    /// Checks an object and visits its members, in one pass.
    #[inline]
    pub fn each_member(text: &'a str, visit: impl FnMut(Cow<'a, str>, Self)) -> serde_json::Result<()> {
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.deserialize_map(Members(visit))?;
        reader.end()
    }

    /// The same for an array.
    pub fn each_element(text: &'a str, visit: impl FnMut(Self)) -> serde_json::Result<()> {
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.deserialize_seq(Elements(visit))?;
        reader.end()
    }

    pub fn is_scalar(self) -> bool {
        !self.0.starts_with(['[', '{'])
    }

    pub fn open(self) -> Opened<'a> {
        let (mut elements, mut members) = (Vec::new(), Vec::new());
        let opened = match self.0.as_bytes().first() {
            Some(b'[') => Self::each_element(self.0, |item| elements.push(item)).map(|()| Opened::Array(elements)),
            Some(b'{') => {
                Self::each_member(self.0, |key, value| members.push((key, value))).map(|()| Opened::Object(members))
            }
            _ => Ok(Opened::Scalar),
        };
        opened.unwrap_or(Opened::Scalar)
    }

    pub fn member(self, name: &str) -> Option<Self> {
        let mut found = None;
        Self::each_member(self.0, |key, value| found = (key == name).then_some(value).or(found)).ok()?;
        found
    }

    /// The text of a string, and any other value as it is. Nothing for `null`.
    pub fn unquoted(self) -> Option<Cow<'a, str>> {
        match self.0 {
            "null" => None,
            quoted if quoted.starts_with('"') && !quoted.contains('\\') => {
                quoted.get(1..quoted.len() - 1).map(Cow::from)
            }
            quoted if quoted.starts_with('"') => serde_json::from_str::<Text<'_>>(quoted).ok().map(|text| text.0),
            other => Some(other.into()),
        }
    }

    pub fn write(self, form: Form, depth: usize, out: &mut Vec<u8>) -> Step {
        check_depth(depth)?;
        let inner = |value: Self, out: &mut Vec<u8>| value.write(form, depth + 1, out);
        match self.open() {
            Opened::Array(items) => return write_list(b"[]", items, out, inner),
            Opened::Object(members) => {
                let count = members.len();
                let mut members: IndexMap<_, _> = members.into_iter().collect();
                if form == (Form::Variant { duplicates: false }) && members.len() < count {
                    return Err(fail("the JSON has a key twice", "give TRUE as the second argument to keep the last"));
                }
                if form != Form::Jackson {
                    members.sort_keys();
                }
                return write_object(members, out, inner);
            }
            Opened::Scalar if let Some(text) = self.unquoted().filter(|_| self.0.starts_with('"')) => {
                write_string(&text, out)
            }
            Opened::Scalar if let Some(number) = self.short_double().filter(|_| form == Form::Jackson) => {
                java::write(Value::Double(number), out)
            }
            Opened::Scalar => out.extend_from_slice(self.0.as_bytes()),
        }
        Ok(())
    }

    /// A number that is not an integer, unless a double would lose digits of it.
    fn short_double(self) -> Option<f64> {
        let digits =
            self.0.split(['e', 'E']).next()?.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
        self.0
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && digits <= 17 && self.0.contains(['.', 'e', 'E']))
    }
}

#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<F>(F);

impl<'a, F: FnMut(Cow<'a, str>, Json<'a>)> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    #[inline]
    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<Text<'a>, &'a RawValue>()? {
            self.0(key.0, Json(value.get()));
        }
        Ok(())
    }
}

struct Elements<F>(F);

impl<'a, F: FnMut(Json<'a>)> Visitor<'a> for Elements<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element::<&'a RawValue>()? {
            self.0(Json(element.get()));
        }
        Ok(())
    }
}
