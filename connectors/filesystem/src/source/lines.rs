//! One file's lines, decoded a bounded batch at a time.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::read::{MultiGzDecoder, ZlibDecoder};
use rowtide_core::{Batch, Error, Result};
use rowtide_formats::Decoder;

use super::progress::Place;
use crate::cannot;

const BATCH_BYTES: u64 = 1 << 20;
const BATCH_ROWS: usize = 8192;
/// A file with no line breaks, or a quote that is never closed, would otherwise be held in memory whole.
const LONGEST_RECORD: u64 = 64 << 20;

pub struct Lines {
    path: PathBuf,
    input: BufReader<Box<dyn Read + Send>>,
    pub decoder: Decoder,
    pub place: Place,
    pub has_ended: bool,
}

impl Lines {
    pub fn open(path: &Path, place: Place, decoder: Decoder) -> Result<(Self, Metadata)> {
        let cannot_read = cannot("read", path);
        let mut file = File::open(path).map_err(&cannot_read)?;
        let metadata = file.metadata().map_err(&cannot_read)?;
        let (mut input, sought): (Box<dyn Read + Send>, _) = match path.extension().and_then(|ending| ending.to_str()) {
            Some("gz" | "gzip") => (Box::new(MultiGzDecoder::new(file)), 0),
            Some("deflate") => (Box::new(ZlibDecoder::new(file)), 0),
            Some(ending @ ("bz2" | "xz" | "zst")) => {
                let refusal = Error::lasting(format!("{}: `.{ending}` files are not supported", path.display()));
                return Err(refusal.remedy("unpack it, or compress it with gzip"));
            }
            _ => {
                let sought = file.seek(SeekFrom::Start(place.bytes.min(metadata.len()))).map_err(&cannot_read)?;
                (Box::new(file), sought)
            }
        };
        let passed = io::copy(&mut input.by_ref().take(place.bytes - sought), &mut io::sink()).map_err(&cannot_read)?;
        if sought + passed < place.bytes {
            return Err(Error::lasting(format!("{} has become shorter than the part already read", path.display()))
                .remedy("restore it, or run the job with --fresh"));
        }
        let input = BufReader::with_capacity(128 << 10, input);
        Ok((Self { path: path.into(), input, decoder, place, has_ended: false }, metadata))
    }

    pub fn next_batch(&mut self) -> Result<Batch> {
        let (start, mut line) = (self.place.bytes, Vec::new());
        while !self.has_ended && self.place.bytes - start < BATCH_BYTES && self.decoder.rows() < BATCH_ROWS {
            self.record(&mut line)?;
        }
        self.decoder.take()
    }

    fn record(&mut self, line: &mut Vec<u8>) -> Result<()> {
        let start = self.place;
        loop {
            line.clear();
            let room = LONGEST_RECORD - (self.place.bytes - start.bytes);
            let read =
                self.input.by_ref().take(room).read_until(b'\n', line).map_err(cannot("read", &self.path))? as u64;
            self.has_ended = read == 0;
            self.place = Place { bytes: self.place.bytes + read, lines: self.place.lines + u64::from(read > 0) };
            let decoded = if read == room {
                Err(Error::lasting("the record is longer than 64 MB")
                    .remedy("put each record on its own line, and close every quote"))
            } else if self.has_ended {
                self.decoder.end()
            } else {
                self.decoder.line(line)
            };
            decoded.map_err(|error| error.within(format_args!("{}, line {}", self.path.display(), start.lines + 1)))?;
            if !self.decoder.is_within_record() {
                return Ok(());
            }
        }
    }
}
