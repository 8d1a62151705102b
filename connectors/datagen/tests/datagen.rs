use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rowtide_core::change::TableChange;
use rowtide_core::error::Findings;
use rowtide_core::lane::{Gate, Lane};
use rowtide_core::progress::Position;
use rowtide_core::source::{Event, Planner, ReadContext, Resume, Source};
use rowtide_core::target::Amendment;
use rowtide_core::value::Value;
use rowtide_core::{Column, DataType, Error, Result, Table, TableId, temporal};
use rowtide_datagen::Datagen;
use tokio_util::sync::CancellationToken;

/// `options` is like `number-of-rows=3 fields.a.max=5`.
fn datagen(columns: &str, options: &str) -> Result<Datagen> {
    let Ok(DataType::Row(fields)) = rowtide_expr::parse_type(&format!("ROW<{columns}>")) else { panic!("{columns}") };
    let columns = fields.into_iter().map(|(name, ty)| Column::new(name, ty, true)).collect();
    let table = Arc::new(Table::new(TableId::new("db", "t"), columns, Vec::new()));
    let (options, mut findings) =
        (options.split(' ').filter_map(|option| option.split_once('=')).collect(), Findings::default());
    Datagen::new(table, &options, &mut findings).ok_or_else(|| findings.problems.remove(0))
}

struct NoPlanner;

#[async_trait]
impl Planner for NoPlanner {
    async fn amend(&mut self, _: Vec<TableChange>, _: &str) -> Result<Amendment> {
        Err(Error::internal("datagen has no schema changes"))
    }

    fn copied(&mut self, table: &TableId) {
        panic!("{table} is not copied");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Until {
    End,
    FirstCommit,
    CaughtUp,
}

/// The rows as text, and the last position.
async fn run(source: &Datagen, from: Option<Position>, until: Until) -> (Vec<String>, Position) {
    let resume =
        from.map(|from| Resume { state: String::new(), saved_at: from.clone(), from, folder: Default::default() });
    let opened = source.open(resume, &mut Findings::default()).await.unwrap().unwrap();
    let (gate, events, stop) =
        (Arc::new(Gate::new(1 << 20)), Arc::new(Mutex::new(Vec::new())), CancellationToken::new());
    let outlet = {
        let (gate, events, stop) = (gate.clone(), events.clone(), stop.clone());
        move |_, event, credit| {
            gate.release(credit);
            if matches!(event, Event::Commit(_)) && until == Until::FirstCommit {
                stop.cancel();
            }
            events.lock().unwrap().push(event);
        }
    };
    let context = ReadContext {
        stream: Lane::new(0, gate, Arc::new(outlet)),
        copy_lanes: Vec::new(),
        backfills: Default::default(),
        planner: Box::new(NoPlanner),
        until_caught_up: until == Until::CaughtUp,
        stop,
        workers: 1,
        spill_folder: Default::default(),
        metrics: Default::default(),
    };
    opened.reader.run(context).await.unwrap();
    let (events, mut rows) = (events.lock().unwrap(), Vec::new());
    for event in events.iter() {
        let Event::Changes { batches, .. } = event else { continue };
        for batch in batches {
            let columns: Vec<_> = (0..batch.columns().len()).map(|column| batch.cells(column)).collect();
            let row = |row| columns.iter().map(|cells| cells.get(row).to_string()).collect::<Vec<_>>().join("|");
            rows.extend((0..batch.len()).map(row));
        }
    }
    let Some(Event::Commit(last)) = events.last() else { panic!("the last event must be a commit") };
    (rows, last.position.clone())
}

/// The different rows among many.
async fn distinct(columns: &str, options: &str) -> BTreeSet<String> {
    let source = datagen(columns, &format!("number-of-rows=500 rows-per-second=1000000 {options}")).unwrap();
    run(&source, None, Until::End).await.0.into_iter().collect()
}

#[tokio::test]
async fn cases() {
    let cases = include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    for case in cases.collect::<Vec<_>>().chunks(2) {
        let (columns, options) = case[0].split_once(" with ").unwrap();
        let answer = match datagen(columns, options) {
            Ok(_) => Vec::from_iter(distinct(columns, options).await).join(" ; "),
            Err(error) => format!("error: {error}"),
        };
        assert_eq!(answer, case[1].trim_start(), "{}", case[0]);
    }
}

#[tokio::test]
async fn lengths_come_from_the_type_or_the_options() {
    for (column, options, wanted) in [
        ("a STRING", "", &[100][..]),
        ("a CHAR(3)", "", &[3]),
        ("a VARCHAR(7)", "", &[7]),
        ("a VARCHAR(7)", "fields.a.length=3 fields.a.var-len=true", &[1, 2, 3]),
        // Bytes are shown as two digits each.
        ("a BYTES", "fields.a.length=4", &[8]),
    ] {
        let values = distinct(column, options).await;
        assert!(values.len() > 16 && values.iter().all(|value| value.bytes().all(|byte| byte.is_ascii_hexdigit())));
        assert_eq!(Vec::from_iter(values.iter().map(String::len).collect::<BTreeSet<_>>()), wanted, "{column}");
    }
}

#[tokio::test]
async fn timestamps_lie_within_their_past() {
    let shown = |ago: i64| Value::Timestamp((temporal::now_millis() - ago) * 1000).to_string();
    let (earliest, moments) = (shown(3_600_000), distinct("a TIMESTAMP(3)", "fields.a.max-past=1h").await);
    assert!((earliest..shown(1_800_000)).contains(moments.first().unwrap()));
    assert!((shown(1_800_000)..=shown(0)).contains(moments.last().unwrap()));
}

#[tokio::test]
async fn every_type_has_defaults() {
    let columns = "a TINYINT, b SMALLINT, c INT, d BIGINT, e FLOAT, f DOUBLE, g DECIMAL(38, 10), h BINARY(2), i DATE, \
        j TIME, k TIMESTAMP_LTZ(3), l MAP<ROW<x INT>, ARRAY<BOOLEAN>>";
    let rows = distinct(columns, "").await;
    assert_eq!(rows.len(), 500);
    assert!(!rows.iter().any(|row| ["NULL", "inf", "NaN"].iter().any(|odd| row.contains(odd))));
}

#[tokio::test]
async fn a_sequence_resumes_where_it_stopped_and_keeps_its_rate() {
    let source = datagen("a INT", "rows-per-second=50 fields.a.kind=sequence fields.a.start=1 fields.a.end=5").unwrap();
    assert!(source.is_bounded());
    let (first, position) = run(&source, None, Until::FirstCommit).await;
    let began = Instant::now();
    let (rest, position) = run(&source, Some(position), Until::CaughtUp).await;
    assert!(began.elapsed() >= Duration::from_millis(60));
    assert_eq!((first.join(" "), rest.join(" ")), ("1".into(), "2 3 4 5".into()));
    assert_eq!(run(&source, Some(position), Until::End).await.0.len(), 0);
}

#[tokio::test]
async fn an_endless_table_starts_at_once_and_has_nothing_to_catch_up_with() {
    let source = datagen("a INT", "rows-per-second=1").unwrap();
    assert!(!source.is_bounded());
    let first = tokio::time::timeout(Duration::from_millis(900), run(&source, None, Until::FirstCommit)).await;
    assert_eq!(first.unwrap().0.len(), 1);
    assert_eq!(run(&source, None, Until::CaughtUp).await.0.len(), 0);
}
