mod sink;
mod source;

use std::path::Path;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use rowtide_core::change::TableChange;
use rowtide_core::error::Findings;
use rowtide_core::lane::{Gate, Lane};
use rowtide_core::options::Options;
use rowtide_core::progress::Position;
use rowtide_core::source::{Event, Planner, ReadContext, Resume, Source};
use rowtide_core::target::Amendment;
use rowtide_core::{Batch, Column, DataType, Error, Result, Table, TableId};
use rowtide_filesystem::FileSource;
use tokio_util::sync::CancellationToken;

/// `columns` is like `id INT, day DATE / day`, with the partition columns after the slash.
fn table(columns: &str) -> Arc<Table> {
    let (columns, partitions) = columns.split_once('/').unwrap_or((columns, ""));
    let Ok(DataType::Row(fields)) = rowtide_expr::parse_type(&format!("ROW<{columns}>")) else { panic!("{columns}") };
    let columns = fields.into_iter().map(|(name, ty)| Column::new(name, ty, true)).collect();
    let partition_key = partitions.split_whitespace().map(String::from).collect();
    Table { partition_key, ..Table::new(TableId::new("db", "t"), columns, Vec::new()) }.into()
}

fn options(path: &Path, others: &str) -> Options {
    others.split(' ').filter_map(|option| option.split_once('=')).chain([("path", path.to_str().unwrap())]).collect()
}

fn source(path: &Path, columns: &str, others: &str) -> FileSource {
    let mut findings = Findings::default();
    FileSource::new(table(columns), &options(path, others), &mut findings).unwrap_or_else(|| panic!("{findings:?}"))
}

fn put(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

fn shown(batch: &Batch) -> Vec<String> {
    let columns: Vec<_> = (0..batch.columns().len()).map(|column| batch.cells(column)).collect();
    let cells = |row| columns.iter().map(|cells| cells.get(row).to_string()).collect::<Vec<_>>().join("|");
    batch.kinds().iter().enumerate().map(|(row, kind)| format!("{} {}", kind.symbol(), cells(row))).collect()
}

struct NoPlanner;

#[async_trait]
impl Planner for NoPlanner {
    async fn amend(&mut self, _: Vec<TableChange>, _: &str) -> Result<Amendment> {
        Err(Error::internal("files have no schema changes"))
    }

    fn copied(&mut self, table: &TableId) {
        panic!("{table} is not copied");
    }
}

/// What a source has sent.
#[derive(Default)]
struct Sent {
    rows: Vec<String>,
    /// Each with the number of rows before it.
    commits: Vec<(usize, Position)>,
}

/// Runs a source to its end. After each commit, `stops` says whether to stop it.
async fn drive(
    source: &FileSource,
    from: Option<&Position>,
    until_caught_up: bool,
    stops: impl Fn(&Sent) -> bool + Send + Sync + 'static,
) -> Result<Sent> {
    let resume = from.map(|from| Resume {
        state: String::new(),
        saved_at: from.clone(),
        from: from.clone(),
        folder: Default::default(),
    });
    let mut findings = Findings::default();
    let opened = source.open(resume, &mut findings).await?.ok_or_else(|| findings.problems.remove(0))?;
    let (gate, sent, stop) = (Arc::new(Gate::new(1 << 20)), Arc::<Mutex<Sent>>::default(), CancellationToken::new());
    let outlet = {
        let (gate, sent, stop) = (gate.clone(), sent.clone(), stop.clone());
        move |_, event, credit| {
            let mut sent = sent.lock().unwrap();
            match event {
                Event::Changes { batches, .. } => sent.rows.extend(batches.iter().flat_map(shown)),
                Event::Commit(commit) => {
                    let rows = sent.rows.len();
                    sent.commits.push((rows, commit.position));
                    gate.commit(1);
                    if stops(&sent) {
                        stop.cancel();
                    }
                }
                other => panic!("{other:?}"),
            }
            gate.release(credit);
        }
    };
    let context = ReadContext {
        stream: Lane::new(0, gate, Arc::new(outlet)),
        copy_lanes: Vec::new(),
        backfills: Default::default(),
        planner: Box::new(NoPlanner),
        until_caught_up,
        stop,
        workers: 1,
        spill_folder: Default::default(),
        metrics: Default::default(),
    };
    opened.reader.run(context).await?;
    let sent = std::mem::take(&mut *sent.lock().unwrap());
    assert_eq!(sent.commits.last().unwrap().0, sent.rows.len(), "the last event must be a commit");
    Ok(sent)
}

async fn read(path: &Path, columns: &str, others: &str) -> Result<Vec<String>> {
    Ok(drive(&source(path, columns, others), None, false, |_| false).await?.rows)
}
