use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowtide_core::error::Findings;
use rowtide_core::progress::{ChunkRecord, Position};
use rowtide_core::sink::{Claim, Fresh, Identity, Mark, Phase, Session, Sink, Writer};
use rowtide_core::target::{Fate, Feed, FeedState, Stage, Target};
use rowtide_core::{Batch, TableId};
use rowtide_filesystem::FileSink;
use rowtide_formats::Format;
use tempfile::tempdir;
use walkdir::WalkDir;

use crate::{options, put, read, shown, table};

const ID: &str = "id INT";

fn sink(path: &Path, columns: &str, others: &str) -> FileSink {
    FileSink::new(table(columns), &options(path, others), &mut Findings::default()).unwrap()
}

fn batch(columns: &str, format: &str, messages: &str) -> Batch {
    let format = Format::take(&mut [("format", format)].into_iter().collect(), "", &mut Findings::default());
    let mut decoder = format.unwrap().decoder(table(columns)).unwrap();
    messages.lines().for_each(|message| decoder.message(message.as_bytes()).unwrap());
    decoder.take().unwrap()
}

fn identity(job: &str) -> Identity {
    Identity { job: job.into(), process: "process".into(), fence: None }
}

fn claim<'a>(targets: &'a [Target], fresh: Option<&'a Fresh>) -> Claim<'a> {
    static NONE: std::collections::BTreeSet<TableId> = std::collections::BTreeSet::new();
    Claim { shared: &NONE, source_server: "", targets, copy: false, fresh, creates: true, tolerant: false }
}

async fn start(sink: &FileSink) -> (Arc<dyn Session>, Box<dyn Writer>) {
    let session = sink.open(&identity("job")).await.unwrap();
    let position = session.marker().unwrap().position.unwrap_or(Position("start".into()));
    session.start(claim(&[], None), &position).await.unwrap();
    let writer = session.writer().await.unwrap();
    (session, writer)
}

async fn write(writer: &mut Box<dyn Writer>, ids: &str) {
    writer.write(vec![batch(ID, "csv", &ids.replace(' ', "\n"))], Phase::Stream).await.unwrap();
}

async fn commit(writer: &mut Box<dyn Writer>, position: &str) {
    writer.commit(Mark::Epoch(&Position(position.into()))).await.unwrap();
}

/// Each file's path below `folder`, and its text.
fn files(folder: &Path) -> Vec<(String, String)> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    let file = |path: &Path| {
        (path.strip_prefix(folder).unwrap().display().to_string(), std::fs::read_to_string(path).unwrap())
    };
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| file(entry.path())).collect()
}

fn visible(folder: &Path) -> Vec<String> {
    files(folder).into_iter().filter(|(name, _)| !name.starts_with('.')).map(|(_, text)| text).collect()
}

/// The folder as `kill -9` would leave it now.
fn killed(folder: &Path) -> tempfile::TempDir {
    let copy = tempdir().unwrap();
    files(folder).into_iter().for_each(|(name, text)| put(&copy.path().join(name), text));
    copy
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_show_exactly_once_wherever_it_is_killed() {
    let epochs = ["1 2", "3 4 5 6 7", "8", "9"];
    for others in ["format=csv", "format=csv sink.rolling-policy.file-size=6b"] {
        let (folder, mut wrecks) = (tempdir().unwrap(), Vec::new());
        let (_session, mut writer) = start(&sink(folder.path(), ID, others)).await;
        for (done, ids) in epochs.iter().enumerate() {
            write(&mut writer, ids).await;
            wrecks.push((done, killed(folder.path())));
            commit(&mut writer, &(done + 1).to_string()).await;
            wrecks.push((done + 1, killed(folder.path())));
        }
        for (done, wreck) in wrecks {
            let text = |epochs: &[&str]| epochs.iter().map(|ids| ids.replace(' ', "\n") + "\n").collect::<String>();
            assert!(text(&epochs[..done]).starts_with(&visible(wreck.path()).concat()));
            let (session, mut writer) = start(&sink(wreck.path(), ID, others)).await;
            let marker = session.marker().unwrap();
            assert_eq!((marker.fence, marker.position.unwrap().0.parse().unwrap_or(0)), (2, done));
            assert_eq!(visible(wreck.path()).concat(), text(&epochs[..done]));
            write(&mut writer, &epochs[done..].join(" ")).await;
            commit(&mut writer, "end").await;
            drop(writer);
            assert_eq!(visible(wreck.path()).concat(), text(&epochs));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn epochs_share_a_part_and_what_is_not_committed_never_shows() {
    let folder = tempdir().unwrap();
    let (_session, mut writer) = start(&sink(folder.path(), ID, "format=json")).await;
    for id in ["1", "2"] {
        write(&mut writer, id).await;
        commit(&mut writer, id).await;
    }
    write(&mut writer, "3").await;
    drop(writer);
    assert_eq!(visible(folder.path()), ["{\"id\":1}\n{\"id\":2}\n"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_part_comes_into_sight() {
    let folder = tempdir().unwrap();
    let others = "format=csv sink.rolling-policy.inactivity-interval=100ms sink.rolling-policy.check-interval=5ms";
    let (_session, mut writer) = start(&sink(folder.path(), ID, others)).await;
    write(&mut writer, "1").await;
    commit(&mut writer, "1").await;
    let deadline = Instant::now() + Duration::from_secs(8);
    while folder.path().read_dir().unwrap().count() < 2 {
        assert!(Instant::now() < deadline);
        tokio::task::yield_now().await;
    }
    assert_eq!(visible(folder.path()), ["1\n"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn partitions_have_flinks_names_and_read_back() {
    let (folder, columns) = (tempdir().unwrap(), "s STRING, id INT, ts TIMESTAMP(3), b BOOLEAN / s ts b");
    let others = "format=csv sink.partition-commit.policy.kind=success-file";
    let rows = r#"{"id": 1, "s": "../a b=50%", "ts": "2023-01-31 00:00:00", "b": true}
                  {"id": 2, "s": "x", "ts": "1999-12-31 23:59:59.5"}"#;
    let (rows, (_session, mut writer)) =
        (batch(columns, "json", rows), start(&sink(folder.path(), columns, others)).await);
    writer.write(vec![rows.clone()], Phase::Stream).await.unwrap();
    commit(&mut writer, "1").await;
    let long = batch(columns, "json", &format!(r#"{{"s": "{}"}}"#, "x".repeat(300)));
    assert!(writer.write(vec![long], Phase::Stream).await.unwrap_err().message.contains("too long for a folder"));
    drop(writer);
    let names =
        files(folder.path()).into_iter().filter_map(|(name, _)| name.strip_suffix("/_SUCCESS").map(String::from));
    let wanted = [
        "s=..%2Fa b%3D50%25/ts=2023-01-31T00%3A00/b=true",
        "s=x/ts=1999-12-31T23%3A59%3A59.500/b=__DEFAULT_PARTITION__",
    ];
    assert_eq!(names.collect::<Vec<_>>(), wanted);
    assert_eq!(visible(folder.path()).concat(), "1\n2\n");
    assert_eq!(read(folder.path(), columns, others).await.unwrap(), shown(&rows));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_changelog_format_takes_updates() {
    let update = batch(ID, "debezium-json", r#"{"before": {"id": 1}, "after": {"id": 2}, "op": "u"}"#);
    for (others, takes) in [("format=canal-json", true), ("format=debezium-json", true), ("format=json", false)] {
        let folder = tempdir().unwrap();
        let sink = sink(folder.path(), ID, others);
        let (_session, mut writer) = start(&sink).await;
        assert_eq!(
            (sink.takes_updates(), writer.write(vec![update.clone()], Phase::Stream).await.is_ok()),
            (takes, takes)
        );
        commit(&mut writer, "1").await;
        drop(writer);
        assert_eq!(read(folder.path(), ID, others).await.unwrap(), if takes { &["-D 1", "+I 2"][..] } else { &[] });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_remembers_a_copy_and_shuts_out_a_second_process() {
    let (folder, source) = (tempdir().unwrap(), TableId::new("shop", "orders"));
    let sink = sink(folder.path(), ID, "format=csv");
    let state = FeedState {
        source: source.clone(),
        stage: Stage::Copying,
        recipe: String::new(),
        sweeps: false,
        keeps_rows: false,
    };
    let feeds = vec![Feed { state, is_new: true, restarts: true, mends: Vec::new(), conduct: Arc::default() }];
    let (fate, alterations) = (Fate::Stays, Vec::new());
    let targets = [Target { table: table(ID), has_origin: false, feeds, fate, alterations, is_excerpt: false }];
    let recall = async || sink.recall(Some("job")).await.unwrap().unwrap();
    assert_eq!(recall().await.position, None);

    let session = sink.open(&identity("job")).await.unwrap();
    assert!(sink.open(&identity("job")).await.err().unwrap().message.contains("another process"));
    session.start(claim(&targets, None), &Position("0".into())).await.unwrap();
    let (mut writer, chunk) = (session.writer().await.unwrap(), ChunkRecord("first".into()));
    writer.commit(Mark::Chunk(&source, &chunk)).await.unwrap();
    writer.copied(&source).await.unwrap();
    assert_eq!(recall().await.memory.chunks[&source], [chunk]);
    commit(&mut writer, "1").await;
    let recalled = recall().await;
    assert_eq!((recalled.position, recalled.memory.chunks.len()), (Some(Position("1".into())), 0));
    assert_eq!(recalled.memory.targets[&table(ID).id].feeds[0].stage, Stage::Done);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fresh_start_shows_what_its_predecessor_committed() {
    let folder = tempdir().unwrap();
    let (_session, mut writer) = start(&sink(folder.path(), ID, "format=csv")).await;
    write(&mut writer, "1").await;
    commit(&mut writer, "1").await;
    let (wreck, fresh) = (killed(folder.path()), Fresh { predecessor: Some("job".into()) });
    let session = sink(wreck.path(), ID, "format=csv").open(&identity("next")).await.unwrap();
    session.start(claim(&[], Some(&fresh)), &Position("0".into())).await.unwrap();
    assert_eq!(visible(wreck.path()), ["1\n"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_finds_a_file_in_the_way() {
    let (folder, mut findings) = (tempdir().unwrap(), Findings::default());
    put(&folder.path().join("out"), "");
    sink(&folder.path().join("out/t"), ID, "format=csv").check(None, claim(&[], None), &mut findings).await.unwrap();
    assert!(findings.problems[0].message.ends_with("out: it is not a folder"));
}
