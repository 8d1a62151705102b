//! JSON objects as rows, which the changelog formats wrap in their envelopes.

mod read;
mod write;

use rowtide_core::options::OptionReader;
use rowtide_core::{DataType, Error, Result};

use crate::scalar::{Style, Times};
pub use read::{Arranged, Members, Reader, add_members, elements, with_controls_escaped};
pub use write::Writer;

#[derive(Clone, Copy, Default)]
pub struct Settings {
    style: Style,
    needs_all_fields: bool,
    pub omits_nulls: bool,
}

impl Settings {
    /// The options that all formats built on JSON have.
    pub fn read(options: &mut OptionReader<'_>) -> Self {
        let times = options.choice("timestamp-format.standard", &[("SQL", Times::Sql), ("ISO-8601", Times::Iso)]);
        let plain_decimals = options.flag("encode.decimal-as-plain-number").unwrap_or(false);
        // A NULL key is an error where its map is made, so every mode writes the same.
        options.choice("map-null-key.mode", &[("FAIL", ()), ("DROP", ()), ("LITERAL", ())]);
        options.parse("map-null-key.literal", |_| Ok(()));
        let omits_nulls = options.flag("encode.ignore-null-fields").unwrap_or(false);
        Self { style: Style { times: times.unwrap_or_default(), plain_decimals }, needs_all_fields: false, omits_nulls }
    }

    /// The options of `json` itself.
    pub fn read_plain(options: &mut OptionReader<'_>, ignores_errors: bool) -> Self {
        options.tuning(&["decode.json-parser.enabled"]);
        Self { needs_all_fields: needs_all_fields(options, ignores_errors), ..Self::read(options) }
    }

    pub fn read_legacy(options: &mut OptionReader<'_>, ignores_errors: bool) -> Self {
        let style = Style { times: Times::Rfc3339, plain_decimals: false };
        Self { style, needs_all_fields: needs_all_fields(options, ignores_errors), omits_nulls: false }
    }
}

fn needs_all_fields(options: &mut OptionReader<'_>, ignores_errors: bool) -> bool {
    let needs_all_fields = options.flag("fail-on-missing-field").unwrap_or(false);
    if needs_all_fields && ignores_errors {
        let both = Error::job("`fail-on-missing-field` and `ignore-parse-errors` cannot both be true");
        options.reject("fail-on-missing-field", both.remedy("remove one of them"));
    }
    needs_all_fields
}

pub fn check(ty: &DataType) -> Result<()> {
    match ty {
        DataType::Map(key, _) if !key.is_text() => {
            Err(Error::job(format!("JSON cannot hold {ty}, as its keys are text")).remedy("declare the keys as STRING"))
        }
        DataType::Array(inner) | DataType::Map(_, inner) => check(inner),
        DataType::Row(fields) => fields.iter().try_for_each(|(_, ty)| check(ty)),
        _ => Ok(()),
    }
}
