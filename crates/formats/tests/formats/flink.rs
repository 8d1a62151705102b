//! `flink/written.*` is what Flink 1.20.3 wrote for `flink/input.json`.

use rowtide_core::Batch;

use crate::{declare, encode, file};

const COLUMNS: &str = "id INT, b BOOLEAN, f FLOAT, d DOUBLE, dc DECIMAL(10, 2), wide DECIMAL(38, 10), s STRING, \
    n STRING, url STRING, js STRING, bin BYTES, dt DATE, tm TIME, ts TIMESTAMP(3), ltz TIMESTAMP_LTZ(3), \
    arr ARRAY<INT>, r ROW<x INT, y STRING>";

fn lines(name: &str) -> Vec<String> {
    std::fs::read_to_string(file("flink").join(name)).unwrap().lines().map(String::from).collect()
}

fn read(name: &str, options: &str) -> Batch {
    let (format, table) = declare(COLUMNS, options).unwrap();
    let mut decoder = format.decoder(table).unwrap();
    lines(name).iter().for_each(|line| decoder.line(line.as_bytes()).unwrap());
    decoder.take().unwrap()
}

fn rewritten(options: &str) -> Vec<String> {
    encode(&declare(COLUMNS, options).unwrap().0, &read("input.json", "format=json")).unwrap()
}

#[test]
fn writes_csv_as_flink_does() {
    assert_eq!(rewritten("format=csv"), lines("written.csv"));
}

#[test]
fn writes_json_as_flink_does() {
    assert_eq!(rewritten("format=json"), lines("written.json"));
}

#[test]
fn reads_what_flink_wrote() {
    let input = read("input.json", "format=json");
    assert_eq!(read("written.json", "format=json").columns(), input.columns());
    // With no null literal, CSV cannot tell the fourth row's NULLs from empty values.
    let kept = |batch: &Batch| batch.filter(|row| row != 3).unwrap();
    assert_eq!(kept(&read("written.csv", "format=csv")).columns(), kept(&input).columns());
}
