//! Runs statements on a real server, and feeds a catalog with what the server then writes to its binlog.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rowtide_mysql_catalog::{Catalog, CollationInfo, Effect, Server, Session, Statement, parse};
use rowtide_testkit::mysql::prelude::Queryable;
use rowtide_testkit::mysql::{self, Conn, Value};
use rowtide_testkit::{Flavor, MySql};

use crate::compare;

/// The databases that tests may use. Each case starts in the first, which is then empty and the only one.
pub const DATABASES: [&str; 2] = ["shop", "other"];

const SQL_MODES: [(&str, u64); 5] =
    [("REAL_AS_FLOAT", 0), ("ANSI_QUOTES", 2), ("ORACLE", 9), ("MAXDB", 12), ("NO_BACKSLASH_ESCAPES", 20)];

/// A shared server, which no other test writes to until the guard is dropped.
pub fn exclusive(flavor: Flavor) -> (&'static MySql, MutexGuard<'static, ()>) {
    static TURNS: [Mutex<()>; Flavor::ALL.len()] = [const { Mutex::new(()) }; Flavor::ALL.len()];
    (MySql::shared(flavor), TURNS[flavor as usize].lock().unwrap_or_else(PoisonError::into_inner))
}

/// NULL becomes empty text.
pub fn rows(conn: &mut Conn, sql: &str) -> Vec<Vec<String>> {
    let text = |value| if let Value::Bytes(bytes) = value { String::from_utf8_lossy(&bytes).into() } else { "".into() };
    conn.query_map(sql, |row: mysql::Row| row.unwrap().into_iter().map(text).collect()).expect(sql)
}

pub struct Live<'a> {
    mysql: &'a MySql,
    /// Runs the statements under test, and so has their session settings.
    writer: Conn,
    reader: Conn,
    server: Server,
    catalog: Catalog,
    failures: Vec<String>,
}

impl<'a> Live<'a> {
    pub fn new(mysql: &'a MySql) -> Self {
        let mut reader = mysql.conn();
        reader.query_drop("SET sql_mode = ''").unwrap();
        let server = describe_server(&mut reader);
        Self { mysql, writer: mysql.conn(), reader, server, catalog: Catalog::default(), failures: Vec::new() }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    pub fn start_case(&mut self) {
        self.writer = self.mysql.conn();
        let [current, other] = DATABASES;
        let reset = format!(
            "SET foreign_key_checks = 0; DROP DATABASE IF EXISTS {current}; DROP DATABASE IF EXISTS {other};
             SET foreign_key_checks = 1; CREATE DATABASE {current}; USE {current}"
        );
        self.writer.query_drop(reset).unwrap();
        self.catalog = compare::load(&mut self.reader, &self.server).unwrap();
    }

    /// Runs one statement, and notes a failure unless the catalog then agrees with the server.
    /// The error is the server's refusal.
    pub fn run(&mut self, sql: &str) -> mysql::Result<()> {
        let status = if self.server.mariadb || self.server.version < (8, 2, 0) { "MASTER" } else { "BINARY LOG" };
        let position = rows(&mut self.reader, &format!("SHOW {status} STATUS")).remove(0);
        let session = self.session();
        self.writer.query_drop(sql)?;

        let before = self.catalog.clone();
        let followed = self.logged_since(&position[0], &position[1]).iter().try_for_each(|logged| {
            apply(&mut self.catalog, logged, &session, &self.server).map_err(|why| format!("{why}\nlogged: {logged}"))
        });
        if let Err(why) = followed.and_then(|()| compare::check(&self.catalog, &mut self.reader, &self.server)) {
            let before: String = before.tables().map(|table| compare::outline(table).join("\n    ") + "\n  ").collect();
            self.fail(format!("{sql}\n{why}\nbefore: {before}"));
            self.catalog = compare::load(&mut self.reader, &self.server).unwrap_or_default();
        }
        Ok(())
    }

    pub fn fail(&mut self, why: String) {
        self.failures.push(why);
    }

    pub fn finish(self) {
        assert!(self.failures.is_empty(), "{} failures:\n\n{}", self.failures.len(), self.failures.join("\n\n"));
    }

    /// The server rewrites some statements as it logs them.
    fn logged_since(&mut self, file: &str, offset: &str) -> Vec<String> {
        let events = rows(&mut self.reader, &format!("SHOW BINLOG EVENTS IN '{file}' FROM {offset}"));
        let without_use = |info: &str| match info.split_once("`; ") {
            Some((_, sql)) if info.starts_with("use `") => sql.to_owned(),
            _ => info.to_owned(),
        };
        events.iter().filter(|event| event[2] == "Query").map(|event| without_use(&event[5])).collect()
    }

    /// What a Query event's status variables would say.
    fn session(&mut self) -> Session {
        let utf8mb4 = if self.server.mariadb || self.server.version.0 < 8 { "NULL" } else { UTF8MB4_VARIABLE };
        let query = format!("SELECT DATABASE(), @@sql_mode, @@collation_server, {utf8mb4}, {TIMESTAMP_VARIABLE}");
        let [database, modes, of_server, utf8mb4, explicit] = &rows(&mut self.writer, &query)[0][..] else {
            unreachable!()
        };
        let id = |name: &str| self.server.collations.iter().find(|info| info.name == name).map(|info| info.id);
        let is_set = |(name, _): &&(&str, u64)| modes.split(',').any(|mode| mode == *name);
        Session {
            database: Some(database.clone()).filter(|name| !name.is_empty()),
            sql_mode: SQL_MODES.iter().filter(is_set).map(|(_, bit)| 1 << bit).sum(),
            server_collation: id(of_server),
            utf8mb4_collation: id(utf8mb4),
            explicit_defaults_for_timestamp: Some(explicit == "1"),
        }
    }
}

const UTF8MB4_VARIABLE: &str = "@@default_collation_for_utf8mb4";
const TIMESTAMP_VARIABLE: &str = "@@explicit_defaults_for_timestamp";

/// Fails if the statement is not understood, or breaks the promise of `keeps_columns`.
pub fn apply(catalog: &mut Catalog, sql: &str, session: &Session, server: &Server) -> Result<(), String> {
    let ddl = match parse(sql, session, server) {
        Statement::Ddl(ddl) => ddl,
        Statement::Dml(_) => return Err("taken for DML".into()),
        _ => return Ok(()),
    };
    for change in catalog.apply(&ddl, server).tables {
        match (change.effect, change.before) {
            (Effect::Unknown(why), _) => return Err(format!("{} is unknown: {why}", change.id)),
            (Effect::Altered { def, .. }, Some(before)) if ddl.keeps_columns() => {
                let mut pairs = def.columns.iter().zip(&before.columns);
                let same = pairs.all(|(new, old)| new.name == old.name && new.ty == old.ty);
                if !same || def.columns.len() != before.columns.len() || def.primary_key() != before.primary_key() {
                    return Err("it promised to keep the columns".into());
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn describe_server(conn: &mut Conn) -> Server {
    let settings = rows(conn, "SELECT @@version, @@lower_case_table_names").remove(0);
    let numbers: Vec<u16> = settings[0].split(['.', '-']).take(3).map(|number| number.parse().unwrap()).collect();
    let collation = |row: Vec<String>| {
        let id = row[2].parse().ok()?;
        Some(CollationInfo { id, name: row[0].clone(), charset: row[1].clone(), is_default: row[3] == "Yes" })
    };
    Server {
        mariadb: settings[0].contains("MariaDB"),
        version: (numbers[0], numbers[1], numbers[2]),
        lower_case_table_names: settings[1].parse().unwrap(),
        collations: rows(conn, "SHOW COLLATION").into_iter().filter_map(collation).collect(),
    }
}
