//! One connection, and the bulk paths.
//!
//! LOAD DATA LOCAL turns errors into warnings whatever the mode. So the session is lax for all statements alike, and
//! any warning fails the transaction.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_schema::DataType as Arrow;
use async_trait::async_trait;
use rowtide_core::error::Findings;
use rowtide_core::mysql::MySqlType;
use rowtide_core::value::Value;
use rowtide_core::{Batch, Error, Fault, Result};
use rowtide_database::statements::{columns, row_statements};
use rowtide_database::tsv::{self, Pieces};
use rowtide_database::{
    Connection, Destination, Dialect, Existing, Failure, Kind, Name, Operation, Outcome, Refusal, Rows, Scan, Slot,
    Step,
};
use rowtide_mysql_client::{self as client, Reply, sql};

use crate::dialect::{MySqlDialect, widened};
use crate::{MySql, alter, catalog};

/// From this many rows on, LOAD DATA's extra round trip pays.
const BULK_ROWS: usize = 50;
/// How many connections of one job can be found by its next process.
const SESSION_LOCKS: usize = 80;
/// How long it is trusted that a table has gained no column or trigger that REPLACE would harm.
const RECHECK: Duration = Duration::from_secs(1);

/// Tables arrive one after another, so foreign keys cannot be checked as they do. As a semijoin, the subquery in
/// `remove` would scan the table once for each row. The server must not give up on a scan that waits for a slow sink.
const SESSION: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO', autocommit = 1,
    foreign_key_checks = 0, unique_checks = 1, sql_safe_updates = 0, sql_notes = 1, sql_select_limit = 18446744073709551615, wait_timeout = 2147483,
    net_write_timeout = 31536000, optimizer_switch = 'semijoin=off';
    SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";

pub struct MySqlConnection {
    client: client::Connection,
    dialect: Arc<MySqlDialect>,
    id: u64,
    job: String,
    loads_locally: bool,
    largest_packet: usize,
    /// When each table was last looked at, and whether it was as the job found it.
    unchanged: HashMap<String, (Instant, bool)>,
}

impl MySqlConnection {
    pub async fn open(server: &MySql, job: Option<&str>) -> Result<Self> {
        let mut client = client::Connection::open(&server.address).await?;
        let version = client.version();
        let facts = format!(
            "SELECT {}, @@lower_case_table_names, @@local_infile, @@max_allowed_packet, CONNECTION_ID()",
            sql::server_identity(version.mariadb)
        );
        client.set_patience(Some(server.address.timeout));
        let mut replies = client.run(format!("{SESSION}; SHOW COLLATION; {facts}")).await?;
        let (facts, collations) = (
            replies.pop().and_then(|mut reply| reply.rows.pop()).unwrap_or_default(),
            replies.pop().unwrap_or_default(),
        );
        if let Some(job) = job {
            // The first lock that is free.
            let attempts: String = session_locks(job).map(|lock| format!(" WHEN GET_LOCK({lock}, 0) THEN 1")).collect();
            client.run(format!("DO CASE{attempts} END")).await?;
        }
        client.set_patience(None);
        let dialect = MySqlDialect {
            version,
            server: facts.text(0),
            database: server.database.clone(),
            marker_database: server.marker_database.clone(),
            lower_case_names: facts.text(1) != "0",
            collations: collations.rows.iter().map(|row| row.text(0)).collect(),
        };
        Ok(Self {
            client,
            dialect: Arc::new(dialect),
            id: facts.number(4).unwrap_or(0),
            job: job.unwrap_or_default().into(),
            loads_locally: facts.text(2) == "1",
            largest_packet: facts.number(3).unwrap_or(usize::MAX),
            unchanged: HashMap::new(),
        })
    }

    /// Runs statements of which `tolerated` warnings are expected.
    async fn run(&mut self, script: &[u8], tolerated: usize) -> Outcome<u64> {
        if script.len() >= self.largest_packet {
            let error = Error::lasting(format!(
                "a statement of {} bytes is more than the server's max_allowed_packet",
                script.len()
            ));
            return Err(error.remedy("raise max_allowed_packet, or turn local_infile on").into());
        }
        let replies = self.client.run(script).await.map_err(failure)?;
        // Creating what may exist gives notes, and loses nothing.
        if !script.starts_with(b"CREATE") {
            self.check(&replies, tolerated).await?;
        }
        Ok(replies.last().map_or(0, |reply| reply.affected))
    }

    async fn check(&mut self, replies: &[Reply], tolerated: usize) -> Outcome {
        if replies.iter().map(|reply| usize::from(reply.warnings)).sum::<usize>() == tolerated {
            return Ok(());
        }
        // Only the last statement's warnings can still be had. The search for the row brings the others back.
        let warnings = self.client.query("SHOW WARNINGS").await.map_err(failure)?;
        let warning = warnings.iter().find(|row| row.text(1) != "1265").or(warnings.last());
        let (code, message) = warning
            .map_or((1265, "a value was changed to fit".into()), |row| (row.number(1).unwrap_or(0), row.text(2)));
        let failure = failure(client::Error::Server { code, message });
        Err(Failure { refusal: failure.refusal.or(Some(Refusal::Value)), ..failure })
    }

    /// Preparing a statement checks its privileges without running it.
    async fn is_denied(&mut self, statement: &str) -> bool {
        let probe = format!("SET @probe = {}; PREPARE probe FROM @probe", sql::text(statement));
        self.client.run(probe).await.is_err_and(|error| matches!(error.code(), Some(1044 | 1142)))
    }

    async fn send_statements(&mut self, operation: Operation, destination: &Destination, batches: &[Batch]) -> Outcome {
        let dialect = self.dialect.clone();
        for (script, rows) in row_statements(&*dialect, operation, destination, batches) {
            self.run(&script, invalid_enums(destination, &rows)).await?;
        }
        Ok(())
    }

    async fn load_data(&mut self, replace: bool, destination: &Destination, batches: &[Batch]) -> Outcome {
        // The data goes as bytes, which the server splits faster than characters. What then needs telling what it is
        // goes through a variable: text for another character set, and numbers for BIT and YEAR, to which `0` is 2000.
        let conversion = |slot: &Slot| {
            let (column, variable) = (&slot.sql, slot.input);
            match (slot.source.arrow(), slot.target.family.as_str()) {
                (Arrow::Binary, _) => None,
                (_, "bit" | "year") => Some(format!("{column} = CAST(@v{variable} AS UNSIGNED)")),
                (Arrow::Utf8, _) if slot.target.declared.contains(" COLLATE utf8mb4_") => None,
                (_, family)
                    if slot.source.arrow() == Arrow::Utf8
                        || family == "json"
                        || slot.target.declared.contains(" COLLATE ") =>
                {
                    Some(format!("{column} = CONVERT(@v{variable} USING utf8mb4)"))
                }
                _ => None,
            }
        };
        let fields: Vec<_> = destination
            .slots
            .iter()
            .map(|slot| conversion(slot).map_or(slot.sql.clone(), |_| format!("@v{}", slot.input)))
            .collect();
        let conversions: Vec<_> = destination.slots.iter().filter_map(conversion).collect();
        let statement = format!(
            "LOAD DATA LOCAL INFILE 'rows' {}INTO TABLE {} CHARACTER SET binary ({}){}{}",
            if replace { "REPLACE " } else { "" },
            destination.name.sql,
            fields.join(", "),
            if conversions.is_empty() { "" } else { " SET " },
            conversions.join(", ")
        );
        let mut pieces = Pieces::new(&destination.slots, batches);
        let fill = |piece: &mut Vec<u8>| {
            pieces.fill_text(piece, |value, _, out| match value {
                Value::Text(text) => tsv::escape(text.as_bytes(), out),
                Value::Bytes(bytes) => tsv::escape(bytes, out),
                value => widened(value).write(out),
            });
        };
        let reply = self.client.load(&statement, fill).await.map_err(failure)?;
        self.check(&[reply], 0).await
    }

    async fn is_replaceable(&mut self, destination: &Destination) -> Result<bool> {
        if !destination.replaceable || destination.existing.columns.is_empty() {
            return Ok(destination.replaceable);
        }
        if let Some((_, unchanged)) =
            self.unchanged.get(&destination.name.sql).filter(|(when, _)| when.elapsed() < RECHECK)
        {
            return Ok(*unchanged);
        }
        let unchanged =
            self.describe(&[&destination.name]).await?.pop().flatten().as_ref() == Some(&destination.existing);
        self.unchanged.insert(destination.name.sql.clone(), (Instant::now(), unchanged));
        Ok(unchanged)
    }
}

fn session_locks(job: &str) -> impl Iterator<Item = String> {
    (0..SESSION_LOCKS).map(move |number| sql::text(&format!("rowtide {job} {number}")))
}

/// A lax source stores an invalid ENUM value as the empty text. Storing the same here gives a warning each time.
fn invalid_enums(destination: &Destination, batch: &Batch) -> usize {
    let is_invalid = |slot: &&Slot| {
        slot.target.kind == Kind::Enum
            && matches!(&slot.source.native, Some(MySqlType::Enum(labels, _)) if !labels.contains(&String::new()))
    };
    let count = |slot: &Slot| {
        let cells = batch.cells(slot.input);
        (0..batch.len()).filter(|&row| cells.get(row) == Value::Text("")).count()
    };
    destination.slots.iter().filter(is_invalid).map(count).sum()
}

#[async_trait]
impl Connection for MySqlConnection {
    fn dialect(&self) -> Arc<dyn Dialect> {
        self.dialect.clone()
    }

    async fn execute(&mut self, script: &str) -> Outcome<u64> {
        self.run(script.as_bytes(), 0).await
    }

    async fn query(&mut self, sql: &str) -> Result<Rows> {
        Ok(self
            .client
            .query(sql)
            .await?
            .iter()
            .map(|row| (0..row.0.len()).map(|column| row.text(column)).collect())
            .collect())
    }

    async fn scan(&mut self, sql: &str, scan: &mut Scan) -> Result<()> {
        self.client.select_text(sql).await?;
        while let Some(mut row) = self.client.next_text_row().await? {
            while !row.is_empty() {
                scan.push(row.text_value()?);
            }
            scan.end_row().await?;
        }
        Ok(())
    }

    async fn describe(&mut self, tables: &[&Name]) -> Result<Vec<Option<Existing>>> {
        catalog::describe(self, tables).await
    }

    async fn alter(&mut self, table: &Name, steps: &[Step]) -> Outcome {
        // A warning would come too late here, so the server is told to refuse.
        self.client
            .run("SET @lax = @@sql_mode, sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')")
            .await
            .map_err(failure)?;
        let altered = self.client.run(alter::script(&*self.dialect, table, steps)).await;
        self.client.run("SET sql_mode = @lax").await.map_err(failure)?;
        self.unchanged.remove(&table.sql);
        altered.map(drop).map_err(failure)
    }

    async fn create_index(&mut self, statement: &str) -> Outcome {
        const IS_THERE: u16 = 1061;
        self.client
            .run(statement)
            .await
            .map(drop)
            .or_else(|error| if error.code() == Some(IS_THERE) { Ok(()) } else { Err(failure(error)) })
    }

    async fn check_rights(&mut self, missing: &[&Name], keyless: bool, findings: &mut Findings) -> Result<()> {
        let databases: BTreeMap<_, _> = missing.iter().map(|name| (name.id.database(), &name.sql)).collect();
        for (database, table) in databases {
            if self.is_denied(&format!("CREATE TABLE {table} (id INT PRIMARY KEY)")).await {
                let own = if database == self.dialect.marker_database {
                    ", or name another for rowtide's own tables in `marker-database`"
                } else {
                    ""
                };
                let problem = Error::lasting(format!("the account may not create tables in the database `{database}`"));
                findings.problems.push(problem.remedy(format!("grant it CREATE on that database{own}")));
            }
        }
        let stage =
            format!("CREATE TEMPORARY TABLE {} (id INT PRIMARY KEY)", self.dialect.own_table("_rowtide_stage").sql);
        if keyless && (self.dialect.version.number < (8, 0, 0) || self.is_denied(&stage).await) {
            findings.warnings.push(format!(
                "the job will stop at the first update or delete in a table without a key: that needs MySQL 8.0 or MariaDB, and CREATE TEMPORARY TABLES on `{}`",
                self.dialect.marker_database
            ));
        }
        Ok(())
    }

    async fn evict_others(&mut self) -> Result<()> {
        let locks: Vec<_> = session_locks(&self.job).collect();
        let holders: Vec<_> = locks.iter().map(|lock| format!("IS_USED_LOCK({lock})")).collect();
        for (holder, lock) in
            self.query(&format!("SELECT {}", holders.join(", "))).await?.concat().into_iter().zip(locks)
        {
            if let Some(holder) = holder.parse::<u64>().ok().filter(|holder| *holder != self.id) {
                // It may have ended by itself, or belong to another account. The fence holds either way.
                // An ALTER may still go through when it is killed, so the session's end is waited for.
                let _ =
                    self.client.run(format!("KILL {holder}; DO GET_LOCK({lock}, 3600), RELEASE_LOCK({lock})")).await;
            }
        }
        Ok(())
    }

    fn activity_query(&self) -> Option<String> {
        Some(format!("SELECT 1 FROM information_schema.processlist WHERE id = {} AND command <> 'Sleep'", self.id))
    }

    fn loads(&self, operation: Operation, destination: &Destination, batches: &[Batch]) -> bool {
        let large = batches.iter().map(Batch::len).sum::<usize>() >= BULK_ROWS
            || batches.iter().map(Batch::bytes).sum::<usize>() >= 256 << 10;
        match operation {
            Operation::Delete => false,
            _ => large || batches.iter().any(|batch| invalid_enums(destination, batch) > 0),
        }
    }

    async fn load(&mut self, operation: Operation, destination: &Destination, batches: &[Batch]) -> Outcome {
        let plain = self.loads_locally && batches.iter().all(|batch| invalid_enums(destination, batch) == 0);
        match operation {
            Operation::Insert if plain => self.load_data(false, destination, batches).await,
            Operation::Add | Operation::Upsert if plain && self.is_replaceable(destination).await? => {
                self.load_data(true, destination, batches).await
            }
            _ => self.send_statements(operation, destination, batches).await,
        }
    }

    async fn create_stage(&mut self, name: &str, destination: &Destination) -> Outcome<Name> {
        let (stage, names) = (self.dialect.own_table(name), columns(&destination.slots));
        self.execute(&format!(
            "CREATE TEMPORARY TABLE {} SELECT {names} FROM {} LIMIT 0",
            stage.sql, destination.name.sql
        ))
        .await
        .map(|_| stage)
    }

    /// MySQL has no name for one of two equal rows. So all of them go, and those that were too many come back.
    async fn remove(&mut self, stage: &Name, destination: &Destination, candidates: &str) -> Outcome {
        let [gone, kept] = ["_rowtide_gone", "_rowtide_kept"].map(|name| self.dialect.own_table(name).sql);
        let (stage, table) = (&stage.sql, &destination.name.sql);
        let part = |slot: &Slot| match slot.target.kind {
            // As text, a FLOAT has only six digits.
            Kind::Float => format!("IFNULL(t.{} + 0e0, '-')", slot.sql),
            _ if slot.source.arrow().is_primitive() => format!("IFNULL(CAST(t.{} AS CHAR), '-')", slot.sql),
            _ => format!("IFNULL(SHA2(CAST(t.{} AS BINARY), 256), '-')", slot.sql),
        };
        let digest = format!(
            "UNHEX(SHA2(CONCAT_WS(',', {}), 256))",
            destination.slots.iter().map(part).collect::<Vec<_>>().join(", ")
        );

        let matches = format!("FROM {table} t STRAIGHT_JOIN {gone} g ON g.digest = {digest} WHERE {candidates}");
        let all: Vec<_> = destination
            .existing
            .columns
            .iter()
            .filter(|column| !column.generated)
            .map(|column| sql::name(&column.name))
            .collect();
        let (own, all) = (all.iter().map(|name| format!("t.{name}")).collect::<Vec<_>>().join(", "), all.join(", "));
        self.execute(&format!(
            "CREATE TEMPORARY TABLE {gone} (digest BINARY(32) PRIMARY KEY, copies BIGINT) SELECT {digest} digest, COUNT(*) copies FROM {stage} t GROUP BY 1;
             CREATE TEMPORARY TABLE {kept} SELECT {all} FROM (SELECT {own}, ROW_NUMBER() OVER (PARTITION BY g.digest) > g.copies _rowtide_kept {matches}) twins WHERE _rowtide_kept;
             USE {}; DELETE t {matches}; INSERT INTO {table} ({all}) SELECT {all} FROM {kept}; DROP TEMPORARY TABLE {stage}, {gone}, {kept}",
            sql::name(destination.name.id.database())
        ))
        .await
        .map(drop)
    }
}

fn failure(error: client::Error) -> Failure {
    match error.code() {
        Some(1062 | 1586) => Failure { error: error.into(), refusal: Some(Refusal::Duplicate) },
        // The guard of an upsert.
        Some(1242) => Failure {
            error: Error::lasting("a row has the value of another in a unique index"),
            refusal: Some(Refusal::Duplicate),
        },
        Some(
            1048 | 1263..=1265 | 1292 | 1300 | 1366 | 1406 | 1416 | 1452 | 1526 | 1644 | 3140 | 3643 | 3819 | 4025,
        ) => Failure { error: error.into(), refusal: Some(Refusal::Value) },
        // A table that was dropped or altered under the job is looked at anew.
        Some(1049 | 1054 | 1146) => Error { fault: Fault::Doubtful, ..error.into() }.into(),
        _ => Error::from(error).into(),
    }
}
