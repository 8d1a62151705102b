//! Operators: plain steps that know nothing of threads, sockets or what hosts them. Only a lookup ever waits.

mod aggregate;
mod circuit;
mod convert;
mod evaluate;
mod geometry;
mod lookup;
mod program;
mod query;
mod recall;
mod router;
mod rows;
mod transform;
mod widen;

pub use circuit::Running;
pub use router::{Router, fit_values};
