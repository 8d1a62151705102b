//! Reading a table that a JDBC URL leads to.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rowtide_core::error::Findings;
use rowtide_core::lane::{Gate, Lane};
use rowtide_core::progress::Position;
use rowtide_core::source::{Event, Planner, ReadContext, Resume, Source};
use rowtide_core::target::Amendment;
use rowtide_core::{Column, DataType, Result, Table, TableId};
use rowtide_database::{Database, DatabaseSource, describe};
use rowtide_jdbc::{Jdbc, Kind};
use rowtide_testkit::{ADMIN_PASSWORD, ADMIN_USER, Database as Server, Job, MySql, Postgres, Sqlite};

use crate::rig::{BINARY, Target, assert_mentions, usual_source};

crate::trials![
    a_table_is_read_as_it_is_described for Target::EACH_KIND,
    a_large_table_is_one_epoch for Target::EACH_KIND,
    what_does_not_fit_is_named for Target::EACH_KIND,
    moments_meet_wall_clocks_in_the_zone,
];

/// The table `t` of a new database.
pub struct Scene {
    pub url: String,
    pub jdbc: Jdbc,
    pub runtime: tokio::runtime::Runtime,
    database: Arc<dyn Database>,
    target: Target,
    name: String,
    folder: Job,
}

pub fn database(jdbc: &Jdbc) -> Arc<dyn Database> {
    let findings = &mut Findings::default();
    let database: Arc<dyn Database> = match jdbc.kind {
        Kind::Postgres => Arc::new(rowtide_postgres_sink::Postgres::new(&jdbc.options, findings).unwrap()),
        Kind::MySql => Arc::new(rowtide_mysql_sink::MySql::new(&jdbc.options, findings).unwrap()),
        Kind::Sqlite => Arc::new(rowtide_sqlite_sink::Sqlite::new(&jdbc.options, findings).unwrap()),
    };
    assert!(findings.problems.is_empty(), "{findings:?}");
    database
}

fn mysql(target: Target) -> &'static MySql {
    if target == Target::MySql { usual_source() } else { target.mysql() }
}

impl Scene {
    pub fn new(target: Target, sql: &str, parameters: &str) -> Self {
        static SCENES: AtomicUsize = AtomicUsize::new(0);
        let (name, folder) = (format!("scan{}", SCENES.fetch_add(1, Ordering::Relaxed)), Job::empty(BINARY));
        let query = format!("?user={ADMIN_USER}&password={ADMIN_PASSWORD}&{parameters}");
        let url = match target {
            Target::Postgres => {
                Postgres::shared().create_database(&name);
                format!("jdbc:postgresql://127.0.0.1:{}/{name}{query}", Postgres::shared().port())
            }
            Target::Sqlite => format!("jdbc:sqlite:{}", folder.path("t.db").display()),
            _ => {
                mysql(target).run(&format!("CREATE DATABASE {name}"));
                format!("jdbc:mysql://127.0.0.1:{}/{name}{query}", mysql(target).port())
            }
        };
        let options = [("url", url.as_str()), ("table-name", "t")].into_iter().collect();
        let jdbc = Jdbc::read(&options, &mut Findings::default()).unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let scene = Self { url, database: database(&jdbc), jdbc, runtime, target, name, folder };
        scene.run(sql);
        scene
    }

    pub fn run(&self, sql: &str) {
        match self.target {
            Target::Postgres => Postgres::shared().database(&self.name).run(sql),
            Target::Sqlite => Sqlite::at(self.folder.path("t.db")).run(sql),
            _ => mysql(self.target).run(&format!("USE {}; SET sql_mode = '', time_zone = '+00:00'; {sql}", self.name)),
        }
    }

    fn described(&self, name: &TableId) -> Option<Table> {
        self.runtime.block_on(describe(&*self.database, name)).unwrap()
    }

    fn declared(&self, columns: &[(&str, DataType)]) -> Table {
        let columns = columns.iter().map(|(name, ty)| Column::new(*name, ty.clone(), *name != "required"));
        Table::new(TableId::new("declared", "t"), columns.collect(), vec![0])
    }

    fn events(&self, table: Table, from: Option<Position>) -> Result<Vec<Event>> {
        let source = DatabaseSource::new(
            self.database.clone(),
            self.jdbc.table.clone(),
            Arc::new(table),
            self.jdbc.zone.clone(),
        );
        let (gate, events) = (Arc::new(Gate::new(1 << 20)), Arc::new(Mutex::new(Vec::new())));
        let (credit, sent) = (gate.clone(), events.clone());
        let outlet = Arc::new(move |_, event, bytes| {
            sent.lock().unwrap().push(event);
            credit.release(bytes);
        });
        let context = ReadContext {
            stream: Lane::new(0, gate, outlet),
            copy_lanes: Vec::new(),
            backfills: Default::default(),
            planner: Box::new(Unasked),
            until_caught_up: false,
            stop: Default::default(),
            workers: 1,
            spill_folder: self.folder.path(""),
            metrics: Arc::default(),
        };
        let resume =
            from.map(|from| Resume { state: String::new(), saved_at: from.clone(), from, folder: Default::default() });
        self.runtime.block_on(async {
            let mut findings = Findings::default();
            match source.open(resume, &mut findings).await? {
                Some(opened) => opened.reader.run(context).await,
                None => Err(findings.problems.remove(0)),
            }
        })?;
        Ok(std::mem::take(&mut events.lock().unwrap()))
    }

    fn rows(&self, table: Table) -> Vec<String> {
        let mut rows = Vec::new();
        for event in self.events(table, None).unwrap() {
            let Event::Changes { batches, .. } = event else { continue };
            for batch in batches {
                let cells: Vec<_> = (0..batch.columns().len()).map(|column| batch.cells(column)).collect();
                let line = |row| cells.iter().map(|cells| cells.get(row).to_string()).collect::<Vec<_>>().join("|");
                rows.extend((0..batch.len()).map(line));
            }
        }
        rows
    }
}

struct Unasked;

#[async_trait::async_trait]
impl Planner for Unasked {
    async fn amend(&mut self, _: Vec<rowtide_core::change::TableChange>, _: &str) -> Result<Amendment> {
        panic!("a scan changes no table")
    }

    fn copied(&mut self, _: &TableId) {
        panic!("a scan is no copy")
    }
}

fn a_table_is_read_as_it_is_described(target: Target) {
    let (columns, values, types, row) = match target {
        Target::Postgres => (
            "a bool, b real, c numeric(30, 2), d varchar(3), e bytea, f date, g time(3), h timestamptz, i jsonb, j text[], k numeric(30, 1)[]",
            r#"true, 0.1, -1234567890123456789012345678.5, 'é''s', '\x00ff', '0001-02-03', '01:02:03.5', '2024-01-02 03:04:05.000006+08', '{}', '{"a,b",NULL}', '{12345678901234567890.5}'"#,
            "INT, BOOLEAN, FLOAT, DECIMAL(30, 2), VARCHAR(3), BYTES, DATE, TIME(3), TIMESTAMP_LTZ(6), STRING, ARRAY<STRING>, ARRAY<DECIMAL(30, 1)>",
            "1|1|0.1|-1234567890123456789012345678.50|é's|00ff|0001-02-03|01:02:03.500|2024-01-01 19:04:05.000006|{}|[a,b, NULL]|[12345678901234567890.5]",
        ),
        Target::Sqlite => (
            "a BOOLEAN, b REAL, c DECIMAL(5, 2), d TEXT, e BLOB, f DATE, g DATETIME",
            "1, 1e300, 1.5, '', x'00ff', '2024-01-02', '2024-01-02T03:04:05.5-01:30'",
            "BIGINT, BOOLEAN, DOUBLE, DECIMAL(5, 2), STRING, BYTES, DATE, TIMESTAMP(6)",
            "1|1|1e300|1.50||00ff|2024-01-02|2024-01-02 04:34:05.500",
        ),
        _ => (
            "a BOOLEAN, b FLOAT, c BIGINT UNSIGNED, d VARCHAR(3) CHARSET latin1, e BLOB, f DATE, g BIT(1), h DATETIME(3), i ENUM('x'), j YEAR",
            "1, 1.2345678, 18446744073709551615, 'é''s', x'00ff', '0000-00-00', 1, '2024-01-02 03:04:05.5', 'x', 2024",
            "INT, BOOLEAN, FLOAT, DECIMAL(20, 0), VARCHAR(3), BYTES, DATE, BOOLEAN, TIMESTAMP(3), STRING, INT",
            "1|1|1.2345678|18446744073709551615|é's|00ff|NULL|1|2024-01-02 03:04:05.500|x|2024",
        ),
    };
    let sql = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {values}); INSERT INTO t (id) VALUES (2)"
    );
    let scene = Scene::new(target, &sql, "");
    let table = scene.described(&scene.jdbc.table).unwrap();
    assert_eq!(table.columns.iter().map(|column| column.ty.to_string()).collect::<Vec<_>>().join(", "), types);
    assert!(table.key == [0] && !table.columns[0].nullable && table.columns[1].nullable);
    let nulls = format!("2{}", "|NULL".repeat(table.columns.len() - 1));
    assert_eq!(scene.rows(table), [row, &nulls]);
    assert_eq!(scene.described(&TableId { name: "missing".into(), ..scene.jdbc.table.clone() }), None);
}

fn a_large_table_is_one_epoch(target: Target) {
    let digits: Vec<_> = (0..30).map(|digit| format!("({digit})")).collect();
    let sql = format!(
        "CREATE TABLE d (n INT); INSERT INTO d VALUES {}; CREATE VIEW t AS SELECT a.n * 900 + b.n * 30 + c.n AS id FROM d a, d b, d c",
        digits.join(", ")
    );
    let scene = Scene::new(target, &sql, "");
    let table = scene.declared(&[("ID", DataType::Int)]);
    let mut ids: Vec<usize> = scene.rows(table.clone()).iter().map(|id| id.parse().unwrap()).collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..27_000));

    let mut events = scene.events(table.clone(), None).unwrap();
    let Some(Event::Commit(commit)) = events.pop() else { panic!("the last event is no commit") };
    assert!(events.len() > 1 && events.iter().all(|event| matches!(event, Event::Changes { .. })));
    let again = scene.events(table, Some(commit.position.clone())).unwrap();
    assert!(matches!(&again[..], [Event::Commit(again)] if again.position == commit.position));
}

fn what_does_not_fit_is_named(target: Target) {
    let sql = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(30), required INT); INSERT INTO t VALUES (1, NULL, 1), (7, '300.25', NULL)";
    let scene = Scene::new(target, sql, "");
    let failure = |column: &str, ty| {
        scene.events(scene.declared(&[("id", DataType::Int), (column, ty)]), None).unwrap_err().to_string()
    };
    for ty in [
        DataType::Int,
        DataType::Boolean,
        DataType::Decimal { precision: 9, scale: 1 },
        DataType::Decimal { precision: 4, scale: 2 },
        DataType::Date,
        DataType::Time(0),
        DataType::Array(Box::new(DataType::Int)),
    ] {
        assert_mentions(
            &failure("v", ty.clone()),
            &[&format!("t, column `v`, row 2 (id=7): `300.25` does not fit {ty}")],
        );
    }
    assert_mentions(&failure("required", DataType::Int), &["NULL does not fit INT NOT NULL"]);
    assert_mentions(&failure("require", DataType::Int), &["did you mean `required`?"]);
    assert_mentions(&failure("v", DataType::Row(Vec::new())), &["cannot be read as ROW"]);
}

fn moments_meet_wall_clocks_in_the_zone() {
    let sql = "CREATE TABLE t (moment TIMESTAMP, clock DATETIME); INSERT INTO t VALUES ('2024-01-02 12:00', '2024-01-02 12:00')";
    let scene = Scene::new(Target::MySql, sql, "serverTimezone=Asia/Shanghai");
    let table = scene.declared(&[("moment", DataType::Timestamp(0)), ("clock", DataType::TimestampLtz(0))]);
    assert_eq!(scene.rows(table), ["2024-01-02 20:00:00|2024-01-02 04:00:00"]);
}
