//! CSV in Flink's dialect. The `csv` crate cannot speak it: an escape also counts outside quotes, a delimiter may be
//! any character, and text after a closing quote is an error.

mod read;
mod split;
mod write;

use rowtide_core::options::OptionReader;
use rowtide_core::{DataType, Error, Result};

use crate::scalar::{Style, Times};
pub use read::Reader;
pub use write::Writer;

#[derive(Clone)]
pub struct Settings {
    delimiter: char,
    quote: Option<char>,
    escape: Option<char>,
    allows_comments: bool,
    element_delimiter: String,
    null: Option<String>,
    style: Style,
}

impl Settings {
    pub fn read(options: &mut OptionReader<'_>) -> Self {
        let delimiter = options.parse("field-delimiter", |text| character(&unescaped(text))).unwrap_or(',');
        let quote = options.parse("quote-character", character);
        let has_quotes = !options.flag("disable-quote-character").unwrap_or(false);
        if quote.is_some() && !has_quotes {
            let both = Error::job("`quote-character` is set, but so is `disable-quote-character`");
            options.reject("quote-character", both.remedy("remove one of them"));
        }
        let quote = has_quotes.then_some(quote.unwrap_or('"'));
        // A doubled quote is understood anyway.
        let escape = options.parse("escape-character", character).filter(|&escape| Some(escape) != quote);
        if [quote, escape].contains(&Some(delimiter)) {
            let same = Error::job(format!("`{delimiter}` cannot both part fields and quote or escape them"));
            options.reject("field-delimiter", same.remedy("choose another delimiter"));
        }
        options.only("ignore-first-line", &["false"], "as in Flink, a file has no header line");
        let plain_decimals = !options.flag("write-bigdecimal-in-scientific-notation").unwrap_or(true);
        Self {
            delimiter,
            quote,
            escape,
            allows_comments: options.flag("allow-comments").unwrap_or(false),
            element_delimiter: options.parse("array-element-delimiter", character).unwrap_or(';').into(),
            null: options.parse("null-literal", |text| Ok(text.to_owned())),
            style: Style { times: Times::Sql, plain_decimals },
        }
    }
}

fn character(text: &str) -> Result<char> {
    text.parse().ok().filter(|character| !matches!(character, '\n' | '\r')).ok_or_else(|| {
        Error::job(format!("`{}` is not one character within a line", text.escape_debug()))
            .remedy("write a single character, such as `;`")
    })
}

/// SQL has no escapes in its strings, so Flink reads Java's in a delimiter: `\t`, `\u0001`, `\001`.
fn unescaped(text: &str) -> String {
    let code = |digits, radix| u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
    let meant = text.strip_prefix('\\').and_then(|rest| match rest {
        "t" => Some('\t'),
        "b" => Some('\u{8}'),
        "f" => Some('\u{c}'),
        _ if let Some(digits) = rest.strip_prefix('u') => code(digits, 16),
        _ => code(rest, 8).or_else(|| rest.parse().ok().filter(char::is_ascii_punctuation)),
    });
    meant.map_or_else(|| text.to_owned(), String::from)
}

pub fn check(ty: &DataType) -> Result<()> {
    let is_flat = |ty: &DataType| !ty.is_nested() && *ty != DataType::Variant;
    let fits = match ty {
        DataType::Array(element) => is_flat(element),
        DataType::Row(fields) => fields.iter().all(|(_, ty)| is_flat(ty)),
        _ => is_flat(ty),
    };
    let remedy = "use the json format, or only arrays and rows of plain values";
    if fits { Ok(()) } else { Err(Error::job(format!("CSV cannot hold {ty}")).remedy(remedy)) }
}
