//! Runs the files in `cases/`. `table` and `with` declare a table, and `<` gives it a message, in which `⏎` is a line
//! break and `0x` starts bytes. The indented answer has each row that is read, and after `>` how it is written.
//! ` & ` parts the messages of one batch. `ROWTIDE_REWRITE=1` renews them.

use rowtide_core::Result;
use rowtide_core::value::Value;

use crate::{declare, encode, file};

fn bytes(message: &str) -> Vec<u8> {
    match message.strip_prefix("0x") {
        Some(hex) => (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect(),
        None => message.replace('⏎', "\n").into(),
    }
}

fn answer(columns: &str, options: &str, message: &str) -> Result<Vec<String>> {
    let (format, table) = declare(columns, options)?;
    let mut decoder = format.decoder(table)?;
    if let Err(error) = message.split(" & ").try_for_each(|message| decoder.message(&bytes(message))) {
        assert_eq!(decoder.take()?.len(), 0, "{message} left rows behind");
        return Err(error);
    }
    let batch = decoder.take()?;
    let cell = |row, column| match batch.cells(column).get(row) {
        Value::Text(text) if batch.table().columns[column].ty.is_text() => {
            format!("'{}'", text.replace('\t', "⇥").replace(|c: char| c.is_control() && c != '\n', "·"))
        }
        value => value.to_string(),
    };
    let row = |row: usize| {
        let cells: Vec<_> = (0..batch.columns().len()).map(|column| cell(row, column)).collect();
        format!("{}[{}]", batch.kinds()[row].symbol(), cells.join(", "))
    };
    let mut lines: Vec<_> = (0..batch.len()).map(row).collect();
    lines.extend((decoder.nulled() > 0).then(|| format!("made NULL: {}", decoder.nulled())));
    if batch.is_empty() {
        lines.push(if decoder.skipped() > 0 { "skipped" } else { "nothing" }.into());
    } else if !options.contains('@') {
        let written = encode(&format, &batch).unwrap_or_else(|error| vec![format!("error: {error}")]);
        lines.extend(written.iter().map(|message| format!("> {message}")));
    }
    Ok(lines)
}

/// Calls `visit` with each line that is not an answer, and for a message with the table's columns and options.
pub fn walk(text: &str, mut visit: impl FnMut(&str, Option<(&str, &str, &str)>)) {
    let (mut columns, mut options) = ("", "");
    for line in text.lines().filter(|line| !line.starts_with(' ')) {
        columns = line.strip_prefix("table ").unwrap_or(columns);
        options = line.strip_prefix("with ").unwrap_or(options);
        visit(line, line.strip_prefix('<').map(|message| (columns, options, message.trim_start_matches(' '))));
    }
}

#[test]
fn cases() {
    for entry in file("cases").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let (found, mut answered) = (std::fs::read_to_string(&path).unwrap(), String::new());
        walk(&found, |line, case| {
            answered += &format!("{line}\n");
            let Some((columns, options, message)) = case else { return };
            for line in answer(columns, options, message).unwrap_or_else(|error| vec![format!("error: {error}")]) {
                answered += &format!("    {}\n", line.replace('\n', "⏎"));
            }
        });
        if std::env::var_os("ROWTIDE_REWRITE").is_some() {
            std::fs::write(&path, answered).unwrap();
            continue;
        }
        for (number, (found, answered)) in (1..).zip(found.split('\n').zip(answered.split('\n'))) {
            assert_eq!(found, answered, "{}:{number}", path.display());
        }
    }
}
