//! The table of operators and functions. An entry has the names, the number of arguments, what binds a call (it checks
//! the arguments, and gives the type and the kernel), and the two texts of the reference.

use std::fmt::Write;
use std::ops::RangeInclusive;

use rowtide_core::{Error, Result, error};

use crate::kernel::{Call, form};
use crate::syntax::Name;
use crate::{Dialect, Expr};

const MANY: usize = usize::MAX;

pub struct Function {
    names: &'static [&'static str],
    arity: RangeInclusive<usize>,
    pub bind: fn(Call<'_>) -> Result<Expr>,
    pub signature: &'static str,
    summary: &'static str,
    only_in: Option<Dialect>,
}

macro_rules! functions {
    ($($(#[$dialect:ident])? $($name:literal)|+, $arity:expr, $bind:expr, $signature:literal, $summary:literal;)*) => {
        pub const FUNCTIONS: &[super::Function] = &[$(super::Function {
            names: &[$($name),+],
            arity: $arity,
            bind: $bind,
            signature: $signature,
            summary: $summary,
            only_in: functions!(@only $($dialect)?),
        }),*];
    };
    (@only) => { None };
    (@only $dialect:ident) => { Some(crate::Dialect::$dialect) };
}

mod arithmetic;
mod array;
mod comparison;
mod conditional;
mod conversion;
mod encoding;
mod interval;
mod json;
mod math;
mod nested;
mod pattern;
mod search;
mod text;
mod time;
mod time_text;
mod url;

const GROUPS: &[(&str, &[&[Function]])] = &[
    ("Comparison and logic", &[comparison::FUNCTIONS]),
    ("Conditions", &[conditional::FUNCTIONS]),
    ("Conversion", &[conversion::FUNCTIONS]),
    ("Numbers", &[arithmetic::FUNCTIONS, math::FUNCTIONS]),
    ("Text", &[text::FUNCTIONS, search::FUNCTIONS, url::FUNCTIONS]),
    ("Patterns", &[pattern::FUNCTIONS]),
    ("Encodings and digests", &[encoding::FUNCTIONS]),
    ("Dates and times", &[time::FUNCTIONS, interval::FUNCTIONS, time_text::FUNCTIONS]),
    ("Arrays, maps and rows", &[nested::FUNCTIONS, array::FUNCTIONS]),
    ("JSON", &[json::FUNCTIONS]),
];

const MODELS: &[&str] = &["AI_CHAT_PREDICT", "AI_LANGCHAIN_PREDICT", "GET_EMBEDDING", "AI_COMPLETE", "AI_EMBED"];
const OF_THE_JOB: &[&str] = &["CURRENT_DATABASE", "CURRENT_WATERMARK", "SOURCE_WATERMARK"];
const AGGREGATES: &[&str] = &[
    "COUNT",
    "SUM",
    "AVG",
    "MIN",
    "MAX",
    "LISTAGG",
    "GROUPING",
    "GROUPING_ID",
    "COLLECT",
    "FIRST_VALUE",
    "LAST_VALUE",
    "ARRAY_AGG",
    "JSON_ARRAYAGG",
    "JSON_OBJECTAGG",
    "STDDEV",
    "STDDEV_POP",
    "STDDEV_SAMP",
    "VARIANCE",
    "VAR_POP",
    "VAR_SAMP",
    "ROW_NUMBER",
    "RANK",
    "DENSE_RANK",
    "PERCENT_RANK",
    "CUME_DIST",
    "NTILE",
    "LAG",
    "LEAD",
];

fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().flat_map(|(_, tables)| tables.iter().copied().flatten())
}

/// The function that a call with this many arguments means, and its name in capitals.
pub fn find(name: &Name, count: usize, dialect: Dialect) -> Result<(&'static Function, &'static str)> {
    let named = |function: &'static Function| {
        Some((function, *function.names.iter().find(|known| known.eq_ignore_ascii_case(&name.text))?))
    };
    let Some((function, found)) = all().filter(|function| function.is_in(dialect)).find_map(named) else {
        return Err(unknown(&name.text, dialect).at(name.span.clone()));
    };
    if function.arity.contains(&count) {
        return Ok((function, found));
    }
    let amount = if count < *function.arity.start() { "few" } else { "many" };
    let error = Error::job(format!("`{found}` has too {amount} arguments"));
    Err(error.remedy(format!("the form is `{}`", form(function.signature, found))).at(name.span.clone()))
}

pub fn is_aggregate(name: &str) -> bool {
    AGGREGATES.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// For an aggregate where there are no groups.
pub fn misplaced(Name { text, span }: &Name, dialect: Dialect) -> Error {
    let error = match dialect {
        Dialect::Sql => Error::job(format!("the aggregate `{text}` cannot stand here"))
            .remedy("it belongs in SELECT or HAVING, and not within another; compute it in a subquery first"),
        Dialect::Transform => Error::job(format!("the aggregate `{text}` is not supported"))
            .remedy("compute the value from the columns of one row"),
    };
    error.at(span.clone())
}

fn unknown(name: &str, dialect: Dialect) -> Error {
    let among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    if among(MODELS) {
        return Error::job(format!("`{name}` calls a model, which rowtide does not support"))
            .remedy("compute that column after the data has reached the target");
    }
    if among(OF_THE_JOB) {
        return Error::job(format!("`{name}` is not supported in an expression"))
            .remedy("write the value as a literal, or take it from a column");
    }

    let names = all().filter(|function| function.is_in(dialect)).flat_map(|function| function.names);
    // Nearly every word contains `E`, which would make it the nearest.
    let callable =
        |name: &&str| name.len() > 1 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let names: Vec<_> = names.copied().filter(callable).collect();
    let mut error = error::unknown("function", name, &names);
    if error::nearest(name, names).is_none() {
        error.remedy = error.remedy.map(|nearest| format!("{nearest}; Java and Python functions are not supported"));
    }
    error
}

impl Function {
    fn is_in(&self, dialect: Dialect) -> bool {
        self.only_in.is_none_or(|only| only == dialect)
    }
}

/// Every operator and function, as Markdown sections with a table each.
pub fn reference() -> String {
    let mut page = String::new();
    for (title, tables) in GROUPS {
        let _ = write!(page, "\n## {title}\n\n| Form | Result |\n|---|---|\n");
        for function in tables.iter().copied().flatten() {
            let only = match function.only_in {
                Some(Dialect::Transform) => " *(transforms only)*",
                Some(Dialect::Sql) => " *(SQL only)*",
                None => "",
            };
            let [signature, summary] = [function.signature, function.summary].map(|text| text.replace('|', "\\|"));
            let _ = writeln!(page, "| `{}` | {summary}{only} |", signature.replace("; ", "`, `"));
        }
    }
    page
}
