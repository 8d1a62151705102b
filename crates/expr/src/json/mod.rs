//! JSON: documents, paths into them, and SQL's values as JSON.

mod document;
mod path;
mod write;

pub use document::{Form, Json, Member, Opened};
pub use path::Path;
pub use write::{Style, to_json, write, write_list, write_object, write_stripped};
