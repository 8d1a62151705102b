//! What the server and its tables must be like for the copy to be right.

use rowtide_core::error::{Findings, nearest};
use rowtide_core::selector::Selection;
use rowtide_core::{Error, Fault, Result, TableId};
use rowtide_mysql_catalog::TableDef;

use crate::decode::hidden_cascades;
use crate::history::History;
use crate::server::{Server, first};

impl Server {
    /// Notes each setting or grant that would keep changes of `tables` from us. False if there is no binlog to look at.
    pub async fn check(&self, tables: &[TableId], findings: &mut Findings) -> Result<bool> {
        let mut problem =
            |message: String, remedy: String| findings.problems.push(Error::lasting(message).remedy(remedy));
        if self.version.number < (5, 7, 0) {
            problem("the server is older than MySQL 5.7".into(), "upgrade it".into());
        }
        for (name, needed) in [
            ("log_bin", "ON"),
            ("binlog_format", "ROW"),
            ("binlog_row_image", "FULL"),
            ("binlog_row_value_options", ""),
        ] {
            if let Some(value) = self.variable(name).filter(|value| !value.eq_ignore_ascii_case(needed)) {
                problem(
                    format!("the server has {name}={value}"),
                    format!("set {name}='{needed}' in its configuration"),
                );
            }
        }
        if let Some(id) = self.config.server_id.filter(|id| self.variable("server_id") == Some(&id.to_string())) {
            problem(format!("server-id {id} is the server's own"), "choose another `server-id`".into());
        }
        let status = match self.query(self.status_sql()).await {
            Err(error) if error.fault == Fault::Lasting => {
                problem(
                    format!("cannot read the binlog's position: {}", error.message),
                    "grant the account REPLICATION CLIENT ON *.*".into(),
                );
                return Ok(false);
            }
            status => status?,
        };
        let Some(status) = status.first() else { return Ok(false) };

        let lists =
            |column: usize, table: &TableId| status.text(column).split(',').any(|name| name == table.database());
        if let Some(table) =
            tables.iter().find(|table| if status.text(2).is_empty() { lists(3, table) } else { !lists(2, table) })
        {
            problem(
                format!("binlog_do_db or binlog_ignore_db keeps the changes of {table} out of the binlog"),
                format!("let the server log the database `{}`", table.database()),
            );
        }
        if ["log_replica_updates", "log_slave_updates"]
            .iter()
            .any(|name| self.variable(name).is_some_and(|value| value == "OFF"))
        {
            let replicas =
                if self.version.is_mysql_since(8, 0, 22) { "SHOW REPLICA STATUS" } else { "SHOW SLAVE STATUS" };
            // MariaDB asks a further privilege for that statement, but shows this to anyone.
            let replicating = match self.version.mariadb {
                true => {
                    self.query("SHOW GLOBAL STATUS LIKE 'Slave_running'").await?.iter().any(|row| row.text(1) == "ON")
                }
                false => !self.query(replicas).await?.is_empty(),
            };
            if replicating {
                problem(
                    "the server is a replica that does not log what it replicates".into(),
                    "set log_replica_updates=ON (log_slave_updates on older servers), or read from its source".into(),
                );
            }
        }
        self.check_time_zone(findings).await?;
        Ok(true)
    }

    /// Whether the account's grants plainly let it read the binlog. If not, it may still have the right.
    pub async fn grants_binlog(&self) -> bool {
        let allows = |grant: String| {
            let rights = grant.split_once(" ON *.* TO ").and_then(|(rights, _)| rights.strip_prefix("GRANT "));
            rights.is_some_and(|all| all.split(", ").any(|one| ["REPLICATION SLAVE", "ALL PRIVILEGES"].contains(&one)))
        };
        self.query("SHOW GRANTS").await.is_ok_and(|grants| grants.iter().map(|row| row.text(0)).any(allows))
    }

    async fn check_time_zone(&self, findings: &mut Findings) -> Result<()> {
        let Some(zone) = &self.config.time_zone else { return Ok(()) };
        let question =
            "SELECT TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone))";
        let (theirs, ours) =
            (first(&self.query(question).await?)?.number::<i32>(0), zone.to_offset(jiff::Timestamp::now()));
        if let Some(theirs) =
            theirs.and_then(|seconds| jiff::tz::Offset::from_seconds(seconds).ok()).filter(|theirs| *theirs != ours)
        {
            findings.warnings.push(format!(
                "`server-time-zone` is UTC{ours} but the server runs in UTC{theirs}; values are not affected, as TIMESTAMP columns are read in UTC"
            ));
        }
        Ok(())
    }
}

pub async fn no_match(server: &Server, selection: &Selection) -> Result<Error> {
    let names: Vec<_> = server.tables().await?.iter().map(TableId::to_string).collect();
    let hint = match nearest(&selection.text, names.iter().map(String::as_str)) {
        Some(name) => format!("the nearest is `{name}`; "),
        None => String::new(),
    };
    let (what, syntax) = match server.config.is_sql {
        true => (selection.text.as_str(), "each name is a regular expression"),
        false => ("tables", r"a dot separates database and table, `\.` is any character"),
    };
    let remedy = format!("{hint}{syntax}, and the account needs SELECT on a table to see it");
    Ok(Error::job(format!("`{what}` matches no table")).remedy(remedy).at(selection.span.clone()))
}

/// Notes what would make a member's copy wrong.
pub fn vet(def: &TableDef, history: &History, server: &Server, findings: &mut Findings) {
    if def.system_versioned {
        let problem =
            Error::lasting(format!("{} is system-versioned, so its binlog mixes history with its rows", def.id));
        findings.problems.push(problem.remedy("leave it out of the job, as with `tables.exclude`"));
    }
    let followed = || hidden_cascades(def, server).filter(|_| server.config.follows_cascades);
    // The catalog does not know what a column is generated from. Servers refuse such a key under a stored one.
    if let Some(column) = def.columns.iter().find(|column| column.is_virtual) {
        let why = format!(
            "a virtual column such as `{}` keeps its old value if it is computed from the key's columns",
            column.name
        );
        findings.warnings.extend(followed().filter(|key| key.rewrites()).map(|key| key.flag(&def.id, &why)));
    }
    for key in followed().filter(|key| !history.members.contains(&key.parent)) {
        let awaited = history.awaited.iter().map(|awaited| &awaited.def).find(|def| def.id == key.parent);
        let why = match history.catalog.table(&key.parent).or(awaited) {
            None => "the account cannot see that table; grant it SELECT there",
            Some(parent) if hidden_cascades(parent, server).any(|upper| upper.sets_off(key)) => {
                "cascades pass through that table, which is not captured; add it to the job"
            }
            Some(_) => continue,
        };
        findings.warnings.push(key.flag(&def.id, why));
    }
}
