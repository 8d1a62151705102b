//! Flink's `jdbc` connector and catalog, as the options of rowtide's own database connectors. No I/O.

mod name;
mod parameters;
mod table_options;
mod url;

use jiff::tz::TimeZone;
use rowtide_core::error::Findings;
use rowtide_core::options::{self, OptionReader, Options, Setting};
use rowtide_core::{Error, Span, TableId};
use rowtide_database::Lookup;

use crate::parameters::Parameters;
pub use crate::url::hide_passwords;
use crate::url::{Place, Url};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Postgres,
    MySql,
    Sqlite,
}

#[derive(Clone)]
pub struct Jdbc {
    pub kind: Kind,
    /// For that database's connector. They are equal for equal connections, however those were spelt.
    pub options: Options,
    /// For a catalog its name is empty, and its schema is the one that the URL chose.
    pub table: TableId,
    /// In which the driver would have read and written wall-clock times.
    pub zone: Option<TimeZone>,
    /// The options had Flink 1.10's names, under which a sink takes its key from the query.
    pub is_legacy: bool,
    pub lookup: Lookup,
}

/// A value, and where it stands.
type Given<T = String> = (T, Option<Span>);

/// How to connect, as the options beside the URL's parameters have it.
struct Login {
    url: Given<Url>,
    user: Option<Given>,
    password: Option<Given>,
}

impl Jdbc {
    /// Reads a table's options, without `connector`. `None` if they have mistakes, which are then in `findings`.
    pub fn read(options: &Options, findings: &mut Findings) -> Option<Self> {
        let is_legacy = options.settings.iter().any(|setting| setting.name.to_lowercase().starts_with("connector."));
        let [url, table, driver, user, password] = match is_legacy {
            true => {
                ["connector.url", "connector.table", "connector.driver", "connector.username", "connector.password"]
            }
            false => ["url", "table-name", "driver", "username", "password"],
        };
        let known = findings.problems.len();
        let mut reader = options.reader("the jdbc connector", findings);
        let login = Login::read(&mut reader, [url, user, password]);
        let kind = login.as_ref().map(|login| login.url.0.kind);
        let table = reader.require(table, |text| kind.map(|kind| name::table(text, kind)).transpose());
        reader.parse(driver, |class| kind.map_or(Ok(()), |kind| url::check_driver(class, kind)));
        let lookup = if is_legacy { table_options::legacy(&mut reader) } else { table_options::modern(&mut reader) };
        reader.finish();
        let jdbc = login?.resolve(table.flatten()?, options, findings);
        (findings.problems.len() == known).then_some(Self { is_legacy, lookup, ..jdbc })
    }

    /// Reads a catalog's options, without `type`, for one of its databases. An empty `database` is the default one.
    pub fn for_catalog(options: &Options, database: &str, findings: &mut Findings) -> Option<Self> {
        let known = findings.problems.len();
        let mut reader = options.reader("the jdbc catalog", findings);
        let login = Login::read(&mut reader, ["base-url", "username", "password"]);
        let default = reader.required_text("default-database");
        reader.number::<u8>("property-version", 1, 1);
        // A hint adds those of a table.
        let lookup = table_options::modern(&mut reader);
        reader.finish();
        let mut login = login?;
        match &mut login.url.0.place {
            Place::Server { database: named, .. } => {
                *named = Some(if database.is_empty() { &default } else { database }.into())
            }
            Place::File(_) if database.is_empty() || [default.as_str(), "main"].contains(&database) => {}
            Place::File(_) => {
                let error = Error::job(format!("a SQLite file has only the database `{default}`, and no `{database}`"));
                findings.problems.push(error.remedy("name that one").at(login.url.1.clone()));
            }
        }
        let jdbc = login.resolve(TableId::unqualified(String::new()), options, findings);
        (findings.problems.len() == known).then_some(Self { lookup, ..jdbc })
    }
}

impl Login {
    fn read(reader: &mut OptionReader<'_>, [url, user, password]: [&'static str; 3]) -> Option<Self> {
        let user = reader.parse(user, options::text).map(|value| (value, reader.span(user)));
        let password = reader.parse(password, |value| Ok(value.to_owned())).map(|value| (value, reader.span(password)));
        Some(Self { url: (reader.require(url, Url::parse)?, reader.span(url)), user, password })
    }

    fn resolve(self, mut table: TableId, given: &Options, findings: &mut Findings) -> Jdbc {
        let (url, span) = self.url;
        let Parameters { user, password, tls, zone, schema } = Parameters::read(&url, &span, findings);
        let mut settings = Vec::new();
        let mut set = |name: &str, (value, value_span): Given| {
            settings.push(Setting { name: name.into(), value, name_span: value_span.clone(), value_span });
        };
        let in_url = |value: String| (value, span.clone());
        let mut refuse =
            |cause: &str, remedy: &str| findings.problems.push(Error::job(cause).remedy(remedy).at(span.clone()));
        match url.place {
            // As with its driver, an account means nothing to a file.
            Place::File(path) => set("path", in_url(path)),
            Place::Server { host, port, database } => {
                let mut agreed = |what: &str, beside: Option<Given>, within: Option<String>| {
                    if beside.as_ref().zip(within.as_ref()).is_some_and(|((beside, _), within)| beside != within) {
                        refuse(&format!("the URL has another {what} than the option beside it"), "remove one of them");
                    }
                    beside.or(within.map(in_url))
                };
                let (user, password) = (agreed("user", self.user, user), agreed("password", self.password, password));
                if user.is_none() {
                    refuse("no account is named", "add `username` and `password`");
                }
                // PostgreSQL's driver takes the account's name.
                let own = user.as_ref().filter(|_| url.kind == Kind::Postgres).map(|(user, _)| user.clone());
                let database = database.or(own);
                table.schema = table.schema.or(if url.kind == Kind::MySql { database.clone() } else { schema });
                if url.kind == Kind::MySql && table.schema.is_none() {
                    refuse("the URL names no database", "write it after the port, as in `jdbc:mysql://host:3306/shop`");
                }
                let fixed =
                    [("hostname", Some(in_url(host))), ("port", Some(in_url(port.to_string()))), ("username", user)];
                let rest = [
                    ("password", password.filter(|(password, _)| !password.is_empty())),
                    ("database", database.map(in_url)),
                ];
                let tls = tls.into_iter().map(|(name, value)| (name, Some(in_url(value))));
                for (name, value) in fixed.into_iter().chain(rest).chain(tls) {
                    value.into_iter().for_each(|value| set(name, value));
                }
            }
        }
        Jdbc {
            kind: url.kind,
            options: Options { settings, span: given.span.clone() },
            table,
            zone,
            is_legacy: false,
            lookup: Lookup::default(),
        }
    }
}
