//! Maxwell's envelope: the row in `data`, what it held before in `old`, and `type`.

use rowtide_core::ChangeKind;
use rowtide_expr::values::Step;

use super::{Message, unknown_change};
use crate::encoder::Wrapping;
use crate::filler::{Holds, Metadatum};

pub const METADATA: &[Metadatum] = &[
    Metadatum { key: "database", path: &["database"], holds: Holds::Text },
    Metadatum { key: "table", path: &["table"], holds: Holds::Text },
    Metadatum { key: "primary-key-columns", path: &["primary_key_columns"], holds: Holds::Texts },
    Metadatum { key: "ingestion-timestamp", path: &["ts"], holds: Holds::Seconds },
];

pub(super) fn decode(message: &mut Message<'_, '_>) -> Step {
    let kind = match message.text("type")?.as_ref() {
        "insert" => ChangeKind::Insert,
        "update" => ChangeKind::UpdateAfter,
        "delete" => ChangeKind::Delete,
        ddl if ddl.starts_with("database-") || ddl.starts_with("table-") => return Ok(()),
        other => return Err(unknown_change("type", other, "insert, update or delete")),
    };
    let row = message.require("data")?.0;
    if kind == ChangeKind::UpdateAfter {
        message.push(ChangeKind::UpdateBefore, &[row, message.require("old")?.0])?;
    }
    message.push(kind, &[row])
}

pub fn wrapping(kind: ChangeKind) -> Wrapping {
    Wrapping::around(r#"{"data":"#, if kind.adds() { r#","type":"insert"}"# } else { r#","type":"delete"}"# })
}
