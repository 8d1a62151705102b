//! A source database, a target and a job between them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use rowtide_testkit::{Database, Flavor, Job, MySql, Postgres, Row, Run, Sqlite};

use crate::kafka_steps;

pub const BINARY: &str = env!("CARGO_BIN_EXE_rowtide");

pub const SCRIPT: &str = "job.sql";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Postgres,
    /// 8.4, with LOAD DATA.
    MySql,
    /// 9, without.
    MySqlNoLoad,
    MariaDb,
    Sqlite,
}

impl Target {
    pub const ALL: [Self; 5] = [Self::Postgres, Self::MySql, Self::MySqlNoLoad, Self::MariaDb, Self::Sqlite];
    pub const EACH_KIND: [Self; 3] = [Self::Postgres, Self::MySql, Self::Sqlite];

    /// The sink's `type`.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Sqlite => "sqlite",
            _ => "mysql",
        }
    }

    /// The server of a MySQL target. It is never a source.
    pub fn mysql(self) -> &'static MySql {
        static SERVERS: [OnceLock<MySql>; Target::ALL.len()] = [const { OnceLock::new() }; Target::ALL.len()];
        SERVERS[self as usize].get_or_init(|| match self {
            Self::MySqlNoLoad => MySql::start(Flavor::MySql9, &["--local-infile=OFF"]),
            Self::MariaDb => MySql::start(Flavor::MariaDb, &["--local-infile=ON"]),
            _ => MySql::start(Flavor::MySql84, &["--local-infile=ON"]),
        })
    }
}

pub fn usual_source() -> &'static MySql {
    MySql::shared(Flavor::MySql84)
}

/// A server that the rig does not own.
struct Borrowed<'a>(&'a dyn Database);

impl Database for Borrowed<'_> {
    fn query(&self, sql: &str) -> anyhow::Result<Vec<Row>> {
        self.0.query(sql)
    }

    fn table(&self, schema: &str, table: &str) -> String {
        self.0.table(schema, table)
    }

    fn sink_yaml(&self) -> String {
        self.0.sink_yaml()
    }
}

pub struct Rig<'a> {
    pub source: &'a MySql,
    pub target: Box<dyn Database + 'a>,
    pub job: Job,
    /// The source database, whose name no other rig has. `{db}` stands for it in SQL and in job files.
    pub db: String,
}

impl<'a> Rig<'a> {
    pub fn new(source: &'a MySql, target: Target) -> Self {
        Self::build(source, |db, job| match target {
            Target::Postgres => Box::new(Postgres::shared().create_database(db)),
            Target::Sqlite => Box::new(Sqlite::at(job.path("copy.db"))),
            _ => Box::new(Borrowed(target.mysql())),
        })
    }

    pub fn onto(source: &'a MySql, target: &'a dyn Database) -> Self {
        Self::build(source, |_, _| Box::new(Borrowed(target)))
    }

    /// With the `values` sink.
    pub fn printing(source: &'a MySql, options: &str) -> Self {
        let rig = Self::new(source, Target::Sqlite);
        rig.write_job(&format!(
            "source:\n{}  tables: {{db}}.\\.*\n{}sink:\n  type: values\n",
            source.source_yaml(),
            indented(options)
        ));
        rig
    }

    fn build(source: &'a MySql, target: impl FnOnce(&str, &Job) -> Box<dyn Database + 'a>) -> Self {
        static RIGS: AtomicUsize = AtomicUsize::new(0);
        let (db, job) = (format!("d{:04}", RIGS.fetch_add(1, Ordering::Relaxed)), Job::empty(BINARY));
        source.run(&format!("CREATE DATABASE {db} CHARACTER SET utf8mb4"));
        let rig = Self { source, target: target(&db, &job), job, db };
        rig.configure("", "");
        rig
    }

    /// Writes a job with these further source options, and this text after the sink's.
    pub fn configure(&self, options: &str, rest: &str) {
        self.write_job(&self.yaml(&self.source.source_yaml(), options, &self.target.sink_yaml(), rest));
    }

    pub fn yaml(&self, source: &str, options: &str, sink: &str, rest: &str) -> String {
        let tables =
            if options.lines().any(|line| line.trim().starts_with("tables:")) { "" } else { "  tables: {db}.\\.*\n" };
        format!("source:\n{source}{tables}{}sink:\n{sink}{rest}", indented(options))
    }

    pub fn write_job(&self, yaml: &str) {
        self.job.write(Job::FILE, &kafka_steps::filled(yaml).replace("{db}", &self.db));
    }

    /// Writes [`SCRIPT`]. Its placeholders stand for options: `{source}` for the source's address and account, `{cdc}`
    /// for those with the connector and the database, `{into t}` for the target's table `{{t}}`, and `{catalog}` for
    /// the target as a catalog. `{catalogs}` creates the catalogs `mysql` and `there`, which has `{target database}`.
    pub fn write_script(&self, sql: &str) {
        let (source, sink) = (self.source.source_yaml(), self.target.sink_yaml());
        let value = |yaml: &str, name: &str| {
            let value = yaml.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": "));
            value.unwrap_or_default().to_owned()
        };
        let options = |yaml: &str, names: &[&str]| {
            names.iter().map(|name| format!("'{name}' = '{}'", value(yaml, name))).collect::<Vec<_>>().join(", ")
        };
        let port = value(&sink, "port");
        let account = if port.is_empty() { String::new() } else { options(&sink, &["username", "password"]) + "," };
        let jdbc = |url: &str, database: &str, parameters: &str, prefix: &str| {
            let path = if url.contains("//") { format!("/{database}") } else { String::new() };
            (
                format!("'connector' = 'jdbc', 'url' = '{url}{path}{parameters}', {account} 'table-name' = '{prefix}"),
                format!(
                    "'type' = 'jdbc', 'base-url' = '{url}{parameters}', {account} 'default-database' = '{database}'"
                ),
            )
        };
        let (table, catalog) = match value(&sink, "type").as_str() {
            "hologres" => {
                let server = options(&sink, &["endpoint", "dbname", "username", "password"]);
                (
                    format!("'connector' = 'hologres', {server}, 'tablename' = '{{db}}."),
                    format!("'type' = 'hologres', {server}"),
                )
            }
            "postgres" => jdbc(
                &format!("jdbc:postgresql://127.0.0.1:{port}"),
                &value(&sink, "database"),
                "?currentSchema={db}",
                "",
            ),
            "mysql" => jdbc(&format!("jdbc:mysql://127.0.0.1:{port}"), "{db}", "?useSSL=false", ""),
            _ => jdbc(&format!("jdbc:sqlite:{}", value(&sink, "path")), "main", "", "{db}_"),
        };
        let mut pieces = sql.split("{into ");
        let head = pieces.next().unwrap().to_owned();
        let sql = pieces.fold(head, |done, piece| done + &table + &piece.replacen('}', "'", 1));
        let catalogs = "CREATE CATALOG mysql WITH ('type' = 'mysql', {source}, 'default-database' = '{db}');\nCREATE CATALOG there WITH ({catalog});";
        let sql = sql
            .replace("{catalogs}", catalogs)
            .replace("{catalog}", &catalog)
            .replace("{cdc}", "'connector' = 'mysql-cdc', {source}, 'database-name' = '{db}'")
            .replace("{source}", &options(&source, &["hostname", "port", "username", "password"]))
            .replace(
                "{target database}",
                &[value(&sink, "dbname"), value(&sink, "database"), self.db.clone()]
                    .into_iter()
                    .find(|name| !name.is_empty())
                    .unwrap(),
            );
        self.job.write(SCRIPT, &kafka_steps::filled(&sql).replace("{db}", &self.db));
    }

    /// Runs statements in the source database.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<Row> {
        self.source.rows(&format!("USE {}; {}", self.db, sql.replace("{db}", &self.db)))
    }

    /// Fills in `{db}`, and the target's name for each `{{table}}` or `{{schema.table}}`.
    pub fn for_target(&self, sql: &str) -> String {
        let sql = sql.replace("{db}", &self.db);
        let mut pieces = sql.split("{{");
        let head = pieces.next().unwrap().to_owned();
        pieces.fold(head, |done, piece| {
            let (name, rest) = piece.split_once("}}").unwrap();
            let (schema, table) = name.split_once('.').unwrap_or((&self.db, name));
            done + &self.target.table(schema, table) + rest
        })
    }

    /// A query's rows at the target as sorted lines, or its error.
    pub fn read(&self, sql: &str) -> Vec<String> {
        self.target.try_rows(&self.for_target(sql)).map_or_else(|error| vec![format!("{error:#}")], lines)
    }

    pub fn columns(&self, table: &str) -> Vec<String> {
        self.sql(&format!("SHOW COLUMNS FROM {table}")).into_iter().filter_map(|row| row.into_iter().next()?).collect()
    }

    /// The rows that only the source has, and those that only the target has. For tables of numbers and text,
    /// in the source's columns.
    pub fn differences(&self, table: &str) -> [Vec<String>; 2] {
        let columns = self.columns(table).join(", ");
        let (mut ours, mut extra) = (lines(self.sql(&format!("SELECT {columns} FROM {table}"))), Vec::new());
        let mut found = vec![false; ours.len()];
        for row in self.read(&format!("SELECT {columns} FROM {{{{{table}}}}}")) {
            let first = ours.partition_point(|ours| *ours < row);
            match (first..ours.len()).take_while(|&index| ours[index] == row).find(|&index| !found[index]) {
                Some(index) => found[index] = true,
                None => extra.push(row),
            }
        }
        let mut found = found.into_iter();
        ours.retain(|_| !found.next().unwrap());
        [ours, extra]
    }

    pub fn is_same(&self, table: &str) -> bool {
        self.differences(table).iter().all(Vec::is_empty)
    }

    #[track_caller]
    pub fn assert_same(&self, table: &str) {
        let [missing, extra] = self.differences(table);
        let sample =
            |rows: &[String]| format!("{} rows, such as {:.2000}", rows.len(), rows[..rows.len().min(10)].join("; "));
        assert!(
            missing.is_empty() && extra.is_empty(),
            "{table} differs\nmissing: {}\nextra: {}",
            sample(&missing),
            sample(&extra)
        );
    }

    #[track_caller]
    pub fn await_same(&self, run: &mut Run, table: &str) {
        run.wait_until(&format!("{table} is the same at the target"), |_| self.is_same(table));
    }

    /// Runs the job to its end, which must be a failure whose message has all of `words`.
    #[track_caller]
    pub fn assert_stops(&self, words: &[&str]) {
        assert_fails(&mut self.job.spawn(&["run", Job::FILE, "--until-caught-up"]), 1, words);
    }

    /// Inserts the rows 1 to `count` into a table, from expressions of `n`.
    pub fn fill(&self, table: &str, count: usize, expressions: &str) {
        let digits =
            format!("({})", (0..10).map(|digit| format!("SELECT {digit} d")).collect::<Vec<_>>().join(" UNION ALL "));
        let places = count.to_string().len();
        let number = (0..places)
            .map(|place| format!("p{place}.d * {}", 10usize.pow(place as u32)))
            .collect::<Vec<_>>()
            .join(" + ");
        let from = (0..places).map(|place| format!("{digits} p{place}")).collect::<Vec<_>>().join(", ");
        self.sql(&format!("INSERT INTO {table} SELECT {expressions} FROM (SELECT {number} n FROM {from}) numbers WHERE n BETWEEN 1 AND {count}"));
    }
}

#[track_caller]
pub fn assert_fails(run: &mut Run, code: i32, words: &[&str]) {
    run.expect_exit(code);
    assert_mentions(&run.stderr(), words);
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        match word.strip_prefix("not: ") {
            Some(word) => assert!(!text.contains(word), "`{word}` is in:\n{text}"),
            None => assert!(text.contains(word), "`{word}` is not in:\n{text}"),
        }
    }
}

pub fn lines(rows: Vec<Row>) -> Vec<String> {
    let line = |row: Row| row.into_iter().map(|value| value.unwrap_or("NULL".into())).collect::<Vec<_>>().join("|");
    let mut lines: Vec<_> = rows.into_iter().map(line).collect();
    lines.sort();
    lines
}

pub fn indented(options: &str) -> String {
    options.lines().map(str::trim).filter(|line| !line.is_empty()).map(|line| format!("  {line}\n")).collect()
}
