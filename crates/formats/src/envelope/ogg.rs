//! Oracle GoldenGate's envelope: `before`, `after` and `op_type`.

use rowtide_core::ChangeKind;
use rowtide_expr::values::Step;

use super::{Message, UPDATE, image_wrapping, unknown_change};
use crate::encoder::Wrapping;
use crate::filler::{Holds, Metadatum};

pub const METADATA: &[Metadatum] = &[
    Metadatum { key: "table", path: &["table"], holds: Holds::Text },
    Metadatum { key: "primary-keys", path: &["primary_keys"], holds: Holds::Texts },
    Metadatum { key: "ingestion-timestamp", path: &["current_ts"], holds: Holds::UtcTime },
    Metadatum { key: "event-timestamp", path: &["op_ts"], holds: Holds::UtcTime },
];

pub(super) fn decode(message: &mut Message<'_, '_>) -> Step {
    match message.text("op_type")?.as_ref() {
        "I" => message.push_images(&[ChangeKind::Insert]),
        "U" => message.push_images(UPDATE),
        "D" => message.push_images(&[ChangeKind::Delete]),
        other => Err(unknown_change("op_type", other, "I, U or D")),
    }
}

pub fn wrapping(kind: ChangeKind, omits_nulls: bool) -> Wrapping {
    image_wrapping(kind, omits_nulls, if kind.adds() { r#""op_type":"I""# } else { r#""op_type":"D""# })
}
