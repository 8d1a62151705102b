//! Canal's envelope: the rows of a statement in `data`, what they held before in `old`, and `type`.

use fancy_regex::Regex;
use rowtide_core::ChangeKind;
use rowtide_core::options::OptionReader;
use rowtide_expr::values::Step;

use super::{Message, unknown_change};
use crate::encoder::Wrapping;
use crate::filler::{Holds, Metadatum};
use crate::rows::malformed;
use crate::{case_sensitive_pattern, json};

pub const METADATA: &[Metadatum] = &[
    Metadatum { key: "database", path: &["database"], holds: Holds::Text },
    Metadatum { key: "table", path: &["table"], holds: Holds::Text },
    Metadatum { key: "sql-type", path: &["sqlType"], holds: Holds::NumbersByName },
    Metadatum { key: "pk-names", path: &["pkNames"], holds: Holds::Texts },
    Metadatum { key: "ingestion-timestamp", path: &["ts"], holds: Holds::Millis },
    Metadatum { key: "event-timestamp", path: &["es"], holds: Holds::Millis },
];

pub fn filters(options: &mut OptionReader<'_>) -> Vec<(&'static str, Regex)> {
    let filter = |(option, name)| Some((name, options.parse(option, case_sensitive_pattern)?));
    [("database.include", "database"), ("table.include", "table")].into_iter().filter_map(filter).collect()
}

pub(super) fn decode(message: &mut Message<'_, '_>) -> Step {
    let kind = match message.text("type")?.as_ref() {
        "INSERT" => ChangeKind::Insert,
        "UPDATE" => ChangeKind::UpdateAfter,
        "DELETE" => ChangeKind::Delete,
        "CREATE" => return Ok(()),
        _ if message.get("isDdl").is_some_and(|flag| flag.0 == "true") => return Ok(()),
        other => return Err(unknown_change("type", other, "INSERT, UPDATE, DELETE or CREATE")),
    };
    let list = |name| json::elements(message.require(name)?.0);
    let (old, data) = ((kind == ChangeKind::UpdateAfter).then(|| list("old")).transpose()?, list("data")?);
    for (index, row) in data.iter().enumerate() {
        if let Some(old) = &old {
            let changed = old.get(index).ok_or_else(|| malformed("`old` has fewer rows than `data`"))?;
            message.push(ChangeKind::UpdateBefore, &[row.0, changed.0])?;
        }
        message.push(kind, &[row.0])?;
    }
    Ok(())
}

pub fn wrapping(kind: ChangeKind) -> Wrapping {
    Wrapping::around(r#"{"data":["#, if kind.adds() { r#"],"type":"INSERT"}"# } else { r#"],"type":"DELETE"}"# })
}
