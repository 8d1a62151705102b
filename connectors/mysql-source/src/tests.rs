//! The source alone, which can be set back to before its schema changes.

use std::sync::{Arc, Mutex};

use rowtide_core::error::Findings;
use rowtide_core::lane::{Gate, Lane};
use rowtide_core::options::Options;
use rowtide_core::sink::Fidelity;
use rowtide_core::source::{Event, Planner, ReadContext, Resume, Source};
use rowtide_testkit::{CDC_PASSWORD, CDC_USER, Database, Flavor, MySql};

use rowtide_core::change::TableChange;
use rowtide_core::target::Amendment;
use rowtide_core::{Result, TableId};

use crate::MySqlSource;

struct NoTargets;

#[async_trait::async_trait]
impl Planner for NoTargets {
    async fn amend(&mut self, _: Vec<TableChange>, _: &str) -> Result<Amendment> {
        Ok(Amendment::default())
    }

    fn copied(&mut self, _: &TableId) {}
}

/// Reads until caught up. Returns each row as `column=value …`, a line for each schema change, and where to resume.
async fn read(server: &MySql, resume: Option<Resume>) -> (Vec<String>, Resume) {
    let port = server.port().to_string();
    let options = [
        ("hostname", "127.0.0.1"),
        ("port", &port),
        ("username", CDC_USER),
        ("password", CDC_PASSWORD),
        ("tables", "history.t"),
        ("scan.startup.mode", "latest-offset"),
    ];
    let mut findings = Findings::default();
    let source = MySqlSource::new(&Options::from_iter(options), None, Fidelity::MySql, &mut findings).unwrap();
    let opened = source.open(resume, &mut findings).await.unwrap().unwrap();

    let (gate, events) = (Arc::new(Gate::new(1 << 30)), Arc::new(Mutex::new(Vec::new())));
    let (sent, committed) = (events.clone(), gate.clone());
    let outlet = move |_, event, _| {
        committed.commit(matches!(event, Event::Commit(_)).into());
        sent.lock().unwrap().push(event);
    };
    let context = ReadContext {
        stream: Lane::new(0, gate, Arc::new(outlet)),
        copy_lanes: Vec::new(),
        backfills: Default::default(),
        planner: Box::new(NoTargets),
        until_caught_up: true,
        stop: Default::default(),
        workers: 1,
        spill_folder: std::env::temp_dir(),
        metrics: Default::default(),
    };
    opened.reader.run(context).await.unwrap();

    let (mut lines, mut position, mut state) = (Vec::new(), opened.position, opened.state);
    for event in events.lock().unwrap().drain(..) {
        match event {
            Event::Changes { batches, .. } => lines.extend(batches.iter().map(|batch| {
                let columns = batch.table().columns.iter().enumerate();
                columns
                    .map(|(index, column)| format!("{}={}", column.name, batch.cells(index).get(0)))
                    .collect::<Vec<_>>()
                    .join(" ")
            })),
            Event::Amend(_) => lines.push("changed".into()),
            Event::Commit(commit) => (position, state) = (commit.position, commit.state.unwrap_or(state)),
            other => panic!("{other:?}"),
        }
    }
    (lines, Resume { state: state.text(), saved_at: position.clone(), from: position, folder: Default::default() })
}

#[tokio::test]
async fn rows_are_read_with_the_definition_that_they_were_written_under() {
    for server in Flavor::ALL.map(MySql::shared) {
        server.run("CREATE DATABASE history CHARACTER SET latin1; CREATE TABLE history.t (a INT PRIMARY KEY, b INT, e ENUM('x', 'y'), s VARCHAR(5))");
        let (_, start) = read(server, None).await;
        let rewound = start.from.clone();
        server.run(
            "USE history; INSERT INTO t VALUES (1, -1, 'y', '°');
             SET sql_mode = 'ANSI_QUOTES'; /* v12 */ ALTER TABLE \"t\" MODIFY b INT FIRST, MODIFY e ENUM('w', 'y', 'x');
             INSERT INTO t VALUES (-2, 2, 'x', 'é');
             ALTER TABLE t CONVERT TO CHARACTER SET gbk, DROP b;
             INSERT INTO t VALUES (3, 'w', '订单')",
        );
        let expected = ["a=1 b=-1 e=y s=°", "changed", "b=-2 a=2 e=x s=é", "changed", "a=3 e=w s=订单"];
        let (lines, end) = read(server, Some(start)).await;
        assert_eq!(lines, expected);
        // The same again from the newest state, as when a target has lost its commits.
        assert_eq!(read(server, Some(Resume { from: rewound, ..end })).await.0, expected);
    }
}
