//! A job's files as one text, in which every span counts.

use std::io::Read;
use std::path::Path;

use rowtide_core::{Error, Result, Span};
use rowtide_yaml::LARGEST_FILE;

use crate::arguments::Place;

/// Ends the last line and the last statement of an `--init` file.
const SEAM: &str = "\n;\n";

pub struct Text {
    pub whole: String,
    pub is_sql: bool,
    files: Vec<(String, Span)>,
}

impl Text {
    pub fn read(place: &Place) -> Result<Self> {
        let is_sql = place.file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"));
        if place.init.is_some() && !is_sql {
            return Err(Error::job("--init is for SQL jobs, whose files end in .sql").remedy("remove it"));
        }
        let mut text = Self { whole: String::new(), is_sql, files: Vec::new() };
        for path in place.init.iter().chain([&place.file]) {
            text.whole += if text.files.is_empty() { "" } else { SEAM };
            let start = text.whole.len();
            text.whole += &read_file(path)?;
            text.files.push((path.display().to_string(), start..text.whole.len()));
        }
        Ok(text)
    }

    /// Each file's name, its offset, and its text without its secrets.
    pub fn quotable(&self) -> Vec<(String, usize, String)> {
        let redact = |text| match (self.is_sql, rowtide_kafka::client::hide_private_keys(text)) {
            (true, text) => rowtide_sql::redact(&rowtide_jdbc::hide_passwords(&text)),
            (false, text) => rowtide_yaml::redact(&text),
        };
        self.files.iter().map(|(name, span)| (name.clone(), span.start, redact(&self.whole[span.clone()]))).collect()
    }
}

fn read_file(path: &Path) -> Result<String> {
    let failed = |cause: &dyn std::fmt::Display, remedy: &str| {
        Error::job(format!("cannot read {}: {cause}", path.display())).remedy(remedy)
    };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| failed(&error, "check the path"))? > LARGEST_FILE {
        return Err(failed(
            &format_args!("it is larger than {} MB", LARGEST_FILE >> 20),
            "check that this is the job file",
        ));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count() + 1;
            Err(failed(&format_args!("line {line} is not UTF-8"), "save the file as UTF-8"))
        }
    }
}
