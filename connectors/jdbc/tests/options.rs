use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_jdbc::{Jdbc, Kind, hide_passwords};

const ACCOUNT: [(&str, &str); 2] = [("username", "u"), ("password", "p")];

fn read(pairs: &[(&str, &str)]) -> (Option<Jdbc>, Findings) {
    let mut findings = Findings::default();
    (Jdbc::read(&pairs.iter().copied().collect(), &mut findings), findings)
}

fn table(url: &str, name: &str) -> Jdbc {
    let (jdbc, findings) = read(&[&[("url", url), ("table-name", name)], &ACCOUNT[..]].concat());
    jdbc.unwrap_or_else(|| panic!("{url}: {findings:?}"))
}

fn shown(options: &Options) -> String {
    options.settings.iter().map(|setting| format!("{}={}", setting.name, setting.value)).collect::<Vec<_>>().join(" ")
}

#[test]
fn urls_become_options() {
    let (mysql, postgres) = (
        "hostname=h port=3306 username=u password=p database=d",
        "hostname=h port=5432 username=u password=p database=d",
    );
    for (url, kind, options) in [
        ("jdbc:mysql://H/d?useUnicode=true&amp;characterEncoding=UTF-8&sslMode=PREFERRED", Kind::MySql, mysql.into()),
        ("jdbc:mysql://u:p@h:3306/d?useSSL=false", Kind::MySql, format!("{mysql} ssl-mode=disable")),
        ("jdbc:mysql://h/d?sslMode=VERIFY_IDENTITY", Kind::MySql, format!("{mysql} ssl-mode=verify-full")),
        (
            "jdbc:mariadb://h/d?useSsl=true&serverSslCert=ca.pem",
            Kind::MySql,
            format!("{mysql} ssl-mode=verify-full ssl-ca=ca.pem"),
        ),
        ("jdbc:postgresql://h/d?currentSchema=s&user=u&password=%70", Kind::Postgres, postgres.into()),
        ("jdbc:postgresql://h/d?ssl", Kind::Postgres, format!("{postgres} ssl-mode=verify-full")),
        ("jdbc:postgresql://[::1]:7/", Kind::Postgres, "hostname=::1 port=7 username=u password=p database=u".into()),
        ("jdbc:sqlite:./a b.db?journal_mode=WAL", Kind::Sqlite, "path=a b.db".into()),
        ("jdbc:sqlite:file:///data/a%20b.db", Kind::Sqlite, "path=/data/a b.db".into()),
    ] {
        let jdbc = table(url, "t");
        assert_eq!((jdbc.kind, shown(&jdbc.options)), (kind, options), "{url}");
    }
}

#[test]
fn names_are_read_as_the_database_would() {
    for (url, name, parts) in [
        ("jdbc:mysql://h/d", "Orders", "d|Orders"),
        ("jdbc:mysql://h/d", "e.`a.``b`", "e|a.`b"),
        ("jdbc:postgresql://h/d", "Orders", "orders"),
        ("jdbc:postgresql://h/d?currentSchema=Shop", "\"Orders\"", "shop|Orders"),
        ("jdbc:postgresql://h/d?currentSchema=shop", "other.t", "other|t"),
        ("jdbc:sqlite:a.db", "main.t", "t"),
    ] {
        assert_eq!(table(url, name).table.parts().collect::<Vec<_>>().join("|"), parts);
    }
}

#[test]
fn the_zone_is_the_drivers() {
    for zone in ["serverTimezone=GMT%2B8", "serverTimezone=GMT+8", "connectionTimeZone=Asia/Shanghai"] {
        let zone = table(&format!("jdbc:mysql://h/d?{zone}"), "t").zone.unwrap();
        assert_eq!(zone.to_offset(jiff::Timestamp::UNIX_EPOCH).seconds(), 8 * 3600);
    }
}

#[test]
fn legacy_tables_and_catalogs_connect_alike() {
    let (legacy, findings) = read(&[
        ("connector.url", "jdbc:mysql://h:3306/d?rewriteBatchedStatements=true&autoReconnect=true"),
        ("connector.table", "t"),
        ("connector.driver", "com.mysql.jdbc.Driver"),
        ("connector.username", "u"),
        ("connector.password", "p"),
        ("connector.write.flush.max-rows", "1"),
        ("connector.lookup.cache.strategy", "all"),
        ("connector.lookup.cache.ttl", "10s"),
    ]);
    assert!(matches!(&findings.warnings[..], [notice] if notice.ends_with("rewriteBatchedStatements, autoReconnect")));
    let catalog: Options =
        [("base-url", "jdbc:mysql://h/"), ("default-database", "e")].into_iter().chain(ACCOUNT).collect();
    let catalog = Jdbc::for_catalog(&catalog, "d", &mut Findings::default()).unwrap();
    let (legacy, modern) = (legacy.unwrap(), table("jdbc:mysql://h/d", "other"));
    assert!(legacy.is_legacy && !modern.is_legacy);
    assert_eq!([shown(&legacy.options), shown(&catalog.options)], [shown(&modern.options), shown(&modern.options)]);
}

#[test]
fn mistakes_are_refused() {
    for (url, more, says) in [
        ("jdbc:oracle:thin:@h:1521:d", None, "kind of URL"),
        ("jdbc:mysql://a,b/d", None, "one server"),
        ("jdbc:mysql:loadbalance://a/d", None, "one server"),
        ("jdbc:mysql://h", None, "no database"),
        ("jdbc:mysql://h/d?sessionVariables=sql_mode=''", None, "`sessionVariables` is not supported"),
        ("jdbc:mysql://h/d?characterEncoding=gbk", None, "`gbk` is not supported"),
        ("jdbc:mysql://h/d?trustCertificateKeyStoreUrl=file:x", None, "key stores"),
        ("jdbc:mysql://h/d?user=other", None, "another user"),
        ("jdbc:postgresql://h/d?currentSchema=a,b", None, "one schema"),
        ("jdbc:sqlite::memory:", None, "no file"),
        ("jdbc:mysql://h/d", Some(("driver", "org.postgresql.Driver")), "driver"),
        ("jdbc:mysql://h/d", Some(("scan.partition.column", "id")), "all four"),
        ("jdbc:mysql://h/d", Some(("lookup.cache", "SOME")), "unknown value"),
        ("jdbc:mysql://h/d", Some(("lookup.full-cache.periodic-reload.interval", "1h")), "the cache is not full"),
        ("jdbc:mysql://h/d", Some(("lookup.full-cache.reload-strategy", "TIMED")), "do not fit its strategy"),
        ("jdbc:mysql://h/d", Some(("lookup.full-cache.timed-reload.iso-time", "noon")), "not a time of day"),
        ("jdbc:mysql://h/d", Some(("sink.buffer-flush.interval", "soon")), "not a duration"),
        ("jdbc:mysql://h/d", Some(("sink.bufer-flush.max-rows", "1")), "did you mean"),
    ] {
        let (jdbc, findings) = read(&[&[("url", url), ("table-name", "t")], &ACCOUNT[..], more.as_slice()].concat());
        assert!(jdbc.is_none());
        assert!(
            matches!(&findings.problems[..], [problem] if problem.to_string().contains(says)),
            "{url}: {findings:?}"
        );
    }
}

#[test]
fn no_password_is_shown() {
    for url in [
        "jdbc:mysql://h/d?user=u&password=x&hunter2",
        "jdbc:mysql://h/d?password=hunter2&nonsense=1",
        "jdbc:mysql://h/d;password=hunter2",
        "jdbc:mysql://(host=h,password=hunter2)/d",
        "jdbc:mysql://u:hunter2?@h/d",
        "jdbc:mysql://u:12?hunter2@h/d",
        "jdbc:postgresql://u:hunter2@h/d",
        "jdbc:sqlserver://h;password=hunter2é",
    ] {
        let (jdbc, findings) = read(&[("url", url), ("table-name", "t")]);
        assert!(jdbc.is_none() && !format!("{findings:?}").contains("hunter2"), "{url}: {findings:?}");
        let line = format!("'url' = '{url}', 'table-name' = 't'");
        let hidden = hide_passwords(&line);
        assert!(hidden.len() == line.len() && !hidden.contains("hunter2") && hidden.ends_with("= 't'"), "{hidden}");
    }
}
