//! Flink's formats. The unit is one message, which is a line of a file or a record of a topic.

mod csv;
mod decoder;
mod encoder;
mod envelope;
mod filler;
mod format;
mod json;
mod legacy;
mod pipeline;
mod raw;
mod rows;
mod scalar;

pub use decoder::Decoder;
pub use encoder::{Encoder, Messages};
pub use format::{Format, case_sensitive_pattern};
pub use pipeline::PipelineFormats;
