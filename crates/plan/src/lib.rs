//! Pure decisions: which targets a job writes, and how each source table's rows become theirs.
//!
//! A job's [`Rules`] give each source table a [`Program`] for each of its targets. The [`Layout`] remembers those
//! targets, and answers every change, of a source table or of the rules, with the steps that they need.

mod aggregate;
mod branch;
mod circuit;
mod conversion;
mod draft;
mod evolution;
mod layout;
mod links;
mod mapping;
mod program;
mod query;
mod reshape;
mod route;
mod rules;
mod settings;
mod transform;

pub use aggregate::{Aggregation, Call, Function};
pub use branch::{Branch, Output};
pub use circuit::{Circuit, Node, Operator, Recall};
pub use conversion::Conversion;
pub use evolution::{Behavior, Evolution, Tag};
pub use layout::{Circumstances, Layout};
pub use mapping::{Input, Mapping};
pub use program::{Body, Operand, Program};
pub use query::{Arm, Field, Lookup, Query, Scan, Step, Trace, is_faithful};
pub use route::{Route, RouteMode, Routes};
pub use rules::{Outlet, Rules, Statement, Wiring, Work};
pub use settings::Settings;
pub use transform::{Excerpt, Transform};

/// A short name for a text.
pub fn digest(text: &str) -> String {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, text.as_bytes()).simple().to_string()
}
