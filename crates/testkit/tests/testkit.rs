//! The promises that other tests rely on.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;
use std::{env, thread};

use rowtide_testkit::{Database, Flavor, Job, Kafka, Message, MySql, Postgres, Proxy, Sqlite, wait_until};

fn stores_and_reports_errors(database: &dyn Database, table: &str) {
    database.run(&format!("CREATE TABLE {table} (a INT, b TEXT); INSERT INTO {table} VALUES (1, 'é🌊'), (2, NULL)"));
    let text = |value: &str| Some(value.to_owned());
    let rows = database.rows(&format!("SELECT * FROM {table} ORDER BY a"));
    assert_eq!(rows, [[text("1"), text("é🌊")], [text("2"), None]]);
    assert!(database.try_run("SELECT 1; SELECT * FROM missing").is_err());
    assert!(database.try_run(&format!("DELETE FROM {table} WHERE a = 3; DELETE FROM missing")).is_err());
}

#[test]
fn every_mysql_flavor_logs_rows_offers_tls_and_survives_a_crash() {
    for flavor in Flavor::ALL {
        let server = MySql::start(flavor, &[]);
        assert_eq!(server.value("SELECT @@binlog_format"), "ROW", "{flavor:?}");
        assert!(!format!("{:?}", server.rows("SHOW BINLOG EVENTS")).contains("CREATE USER"), "{flavor:?}");
        let expiry = server.rows("SHOW STATUS LIKE 'Ssl_server_not_after'")[0][1].clone().unwrap_or_default();
        let has_tls = expiry.contains("4096") || server.try_value("SELECT @@have_ssl").is_ok_and(|on| on == "YES");
        assert_eq!(has_tls, flavor != Flavor::MySql57, "{}", server.log());
        assert!(format!("{:#}", server.try_run("USE missing").unwrap_err()).contains("Unknown database"));
        server.run("CREATE DATABASE d");
        stores_and_reports_errors(&server, &server.table("d", "t"));
        server.restart();
        assert_eq!(server.value("SELECT COUNT(*) FROM d.t"), "2", "{flavor:?}");
    }
}

#[test]
fn postgres_survives_a_crash() {
    let server = Postgres::start(&[]);
    let database = server.create_database("d");
    stores_and_reports_errors(&database, "t");
    server.kill();
    assert!(database.try_conn().is_err());
    server.restart();
    assert_eq!(database.value("SELECT COUNT(*) FROM t"), "2");
}

#[test]
fn sqlite_reads_like_the_servers() {
    let folder = tempfile::tempdir().unwrap();
    stores_and_reports_errors(&Sqlite::at(folder.path().join("copy.db")), "t");
}

#[test]
fn a_run_can_be_watched_and_signalled() {
    let job = Job::new("sh", "echo ready; exec sleep 600");
    let mut run = job.spawn(&[Job::FILE]);
    run.wait_until("it is ready", |run| run.stdout() == "ready\n");
    run.signal("TERM");
    assert_eq!(run.wait().signal(), Some(15));
    assert_eq!(job.spawn(&[Job::FILE]).kill().signal(), Some(9));
}

#[test]
fn servers_and_their_folders_go_when_their_owner_is_killed() {
    if env::var_os("BE_THE_OWNER").is_some() {
        println!("data: {}", MySql::shared(Flavor::MySql84).value("SELECT @@datadir"));
        println!("data: {}", Postgres::shared().value("SHOW data_directory"));
        loop {
            thread::park();
        }
    }
    let job = Job::empty(env::current_exe().unwrap()).env("BE_THE_OWNER", 1);
    let mut owner = job.spawn(&["--nocapture", "when_their_owner_is_killed"]);
    owner.wait_until("both servers are up", |owner| owner.stdout().matches("data: ").count() == 2);
    owner.kill();
    // A folder is removed only after its server has ended.
    for folder in owner.stdout().split("data: ").skip(1) {
        wait_until("the folder is gone", || !Path::new(folder.trim()).exists());
    }
}

/// The client's and the server's end of one connection through the proxy.
fn connect(proxy: &Proxy, listener: &TcpListener) -> (TcpStream, TcpStream) {
    let client = TcpStream::connect((Ipv4Addr::LOCALHOST, proxy.port())).unwrap();
    (client, listener.accept().unwrap().0)
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn rest(mut stream: &TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn the_proxy_cuts_on_either_side_of_a_message() {
    let (listener, port) = listen();
    let proxy = Proxy::start(port);
    for (arm, delivered) in [(Proxy::cut_before as fn(&Proxy, &'static str), ""), (Proxy::cut_after, "MIT")] {
        let (mut client, mut server) = connect(&proxy, &listener);
        arm(&proxy, "COMMIT");
        client.write_all(b"COM").unwrap();
        server.read_exact(&mut [0; 3]).unwrap();
        assert!(proxy.is_armed());
        client.write_all(b"MIT").unwrap();
        assert_eq!(rest(&server), delivered);
        let _ = server.write_all(b"OK");
        assert_eq!(rest(&client), "");
        assert!(!proxy.is_armed());
    }
}

#[test]
fn the_proxy_stalls_silently_and_fails_over() {
    let ((first, first_port), (second, second_port)) = (listen(), listen());
    let proxy = Proxy::start(first_port);
    let (mut client, mut server) = connect(&proxy, &first);
    proxy.stall();
    server.write_all(b"lost").unwrap();
    server.shutdown(Shutdown::Both).unwrap();
    client.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert!(client.read(&mut [0]).is_err(), "neither the bytes nor the close arrive");

    proxy.point_at(second_port);
    client.set_read_timeout(None).unwrap();
    assert_eq!(rest(&client), "");
    let (client, mut server) = connect(&proxy, &second);
    server.write_all(b"hello\n").unwrap();
    assert_eq!(BufReader::new(client).lines().next().unwrap().unwrap(), "hello");
    assert_eq!(proxy.accepted(), 2);
}

#[test]
fn a_broker_hides_aborted_messages_and_survives_a_kill() {
    let kafka = Kafka::start(&[]);
    kafka.create_topic("t", 1, &[]);
    kafka.produce("t", ["gone", "first"].map(Message::of));
    kafka.begin("t", [Message::of("aborted")]).abort();
    kafka.add_partitions("t", 2);
    kafka.produce("t", [Message { partition: Some(1), ..Message::of("second") }]);
    kafka.set_group_offsets("g", "t", &[Some(2), None]);
    assert_eq!(kafka.group_offsets("g", "t"), [Some(2), None]);
    kafka.restart();
    kafka.delete_records("t", 0, 1);
    let values: Vec<_> = kafka.read("t").into_iter().map(|message| message.value.unwrap()).collect();
    assert_eq!(values, [&b"first"[..], b"second"]);
}
