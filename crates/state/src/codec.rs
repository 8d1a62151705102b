//! Values as bytes, in postcard's stable format.

use rowtide_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// Appends a value.
#[inline]
pub fn write(value: &impl Serialize, out: &mut Vec<u8>) {
    *out = postcard::to_extend(value, std::mem::take(out)).expect("plain data can be written to memory");
}

/// Takes a value off the front.
#[inline]
pub fn read<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|_| damaged())?;
    *bytes = rest;
    Ok(value)
}

#[cold]
pub fn damaged() -> Error {
    Error::lasting("the saved state does not fit the query").remedy("run the job with --fresh")
}
