//! Flink CDC's `changelog-json`: one row in `data`, and its kind in `op`.

use rowtide_core::ChangeKind;
use rowtide_expr::values::Step;

use super::{Message, unknown_change};
use crate::encoder::Wrapping;

pub(super) fn decode(message: &mut Message<'_, '_>) -> Step {
    let kind = match message.text("op")?.as_ref() {
        "+I" => ChangeKind::Insert,
        "-U" => ChangeKind::UpdateBefore,
        "+U" => ChangeKind::UpdateAfter,
        "-D" => ChangeKind::Delete,
        other => return Err(unknown_change("op", other, "+I, -U, +U or -D")),
    };
    message.push(kind, &[message.require("data")?.0])
}

pub fn wrapping(kind: ChangeKind) -> Wrapping {
    Wrapping::around(r#"{"data":"#, format!(r#","op":"{}"}}"#, kind.symbol()))
}
