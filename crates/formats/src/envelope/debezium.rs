//! Debezium's envelope: `before`, `after` and `op`.

use rowtide_core::ChangeKind;
use rowtide_expr::values::{Step, fail};

use super::{Message, UPDATE, image_wrapping, unknown_change};
use crate::encoder::Wrapping;
use crate::filler::{Holds, Metadatum};
use crate::json;

pub const METADATA: &[Metadatum] = &[
    Metadatum { key: "schema", path: &["schema"], holds: Holds::Text },
    Metadatum { key: "ingestion-timestamp", path: &["ts_ms"], holds: Holds::Millis },
    Metadatum { key: "source.timestamp", path: &["source", "ts_ms"], holds: Holds::Millis },
    Metadatum { key: "source.database", path: &["source", "db"], holds: Holds::Text },
    Metadatum { key: "source.schema", path: &["source", "schema"], holds: Holds::Text },
    Metadatum { key: "source.table", path: &["source", "table"], holds: Holds::Text },
    Metadatum { key: "source.properties", path: &["source"], holds: Holds::TextsByName },
];

pub(super) fn decode(message: &mut Message<'_, '_>, includes_schema: bool) -> Step {
    match message.members.iter().find(|(key, _)| key == "payload").map(|(_, payload)| payload.0) {
        // A tombstone.
        Some("null") if includes_schema => return Ok(()),
        Some(payload) if includes_schema => json::add_members(payload, &mut message.members)?,
        None if includes_schema => {
            return Err(fail("the message has no `payload`", "remove `debezium-json.schema-include`"));
        }
        Some(_) if message.get("op").is_none() => {
            return Err(fail("the change lies within `payload`", "set `debezium-json.schema-include` to true"));
        }
        _ => {}
    }
    match message.text("op")?.as_ref() {
        "c" | "r" => message.push_images(&[ChangeKind::Insert]),
        "u" => message.push_images(UPDATE),
        "d" => message.push_images(&[ChangeKind::Delete]),
        other => Err(unknown_change("op", other, "c, r, u or d")),
    }
}

pub fn wrapping(kind: ChangeKind, omits_nulls: bool) -> Wrapping {
    image_wrapping(kind, omits_nulls, if kind.adds() { r#""op":"c""# } else { r#""op":"d""# })
}
