//! A junction's saved state.
//!
//! Segments of state and pieces of output are numbered objects that never change. The manifest, which is replaced
//! atomically, says which of them count. Once the segments of changes outweigh the state, it is written whole, and
//! those before are removed. Output stays a little longer than the target needs it, as that may lose its last commits.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowtide_core::progress::Position;
use rowtide_core::source::Resume;
use rowtide_core::{Batch, Error, Result, Table, temporal};
use rowtide_plan::{Circuit, digest};
use rowtide_state::{State, read, write};
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use crate::checkpoint::{self, Checkpoint, Store, json, unusable};

/// Within the outer flow's folder.
const FOLDER: &str = "query";
const MANIFEST: &str = "journal";
const PIECE_BYTES: usize = 4 << 20;
/// What a segment costs however small it is, and the least that is worth writing the whole state for.
const SEGMENT_OVERHEAD: usize = 16 << 10;
const LEAST_CHANGES: usize = 1 << 20;
/// How long committed output is kept, and how much of it.
const KEPT_FOR: Duration = Duration::from_secs(10);
const KEPT_BYTES: usize = 64 << 20;
/// How often a copy starts over because a running job has removed what it was about to read.
const COPY_TRIES: usize = 50;
const FRESH: &str = "run the job with --fresh, which computes the result anew";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Manifest {
    recipe: String,
    /// Stands for the types of the output.
    shape: String,
    inputs: Vec<checkpoint::Manifest>,
    state: Range<u64>,
    output: Range<u64>,
    /// Each attempt that wrote some of that output, and where it ended. After a savepoint, two may use one number.
    authors: Vec<(String, u64)>,
}

#[derive(Default)]
pub struct Journal {
    /// `None` until it is opened for writing.
    store: Option<Arc<Store>>,
    /// With what has been written since the last commit.
    manifest: Manifest,
    committed: Option<Manifest>,
    checkpoints: Vec<Checkpoint>,
    /// The pieces of output before this one are with the target.
    delivered: u64,
    author: String,
    piece: Vec<u8>,
    uncommitted_bytes: usize,
    /// The weight of the segments since the state was written whole.
    changes: usize,
    /// When the output up to some piece was sent, and its size.
    sent: VecDeque<(Instant, u64, usize)>,
}

/// Output that is safe to send.
pub struct Unsent {
    store: Arc<Store>,
    pub pieces: Range<u64>,
    pub end: Position,
}

fn segment(number: u64) -> String {
    format!("state-{number}")
}

fn piece(number: u64) -> String {
    format!("output-{number}")
}

fn place(position: &Position) -> Option<(&str, u64)> {
    position.0.split_once(' ').and_then(|(author, pieces)| Some((author, pieces.parse().ok()?)))
}

impl Manifest {
    async fn load(store: &Store) -> Result<Option<Self>> {
        store.read(MANIFEST).await?.map(|text| store.parse(MANIFEST, &text)).transpose()
    }

    fn objects(&self) -> impl Iterator<Item = String> {
        let parts = self.inputs.iter().flat_map(|input| input.parts.values().cloned());
        parts.chain(self.state.clone().map(segment)).chain(self.output.clone().map(piece))
    }

    fn position(&self, pieces: u64) -> Position {
        let author = self.authors.iter().find(|(_, end)| pieces <= *end).map_or("", |(author, _)| author);
        Position(format!("{author} {pieces}"))
    }
}

impl Journal {
    /// Reads all but the state, and writes nothing.
    pub async fn find(resume: Option<&Resume>, recipe: String, output: &Table) -> Result<Self> {
        let author = uuid::Uuid::new_v4().simple().to_string();
        let shape = digest(&format!("{:?}", output.columns.iter().map(|it| &it.ty).collect::<Vec<_>>()));
        let (origin, delivered) = resume.and_then(|resume| place(&resume.from)).unwrap_or((&author, 0));
        let new = Manifest { recipe, authors: vec![(origin.into(), 0)], ..Manifest::default() };
        let mut journal =
            Self { manifest: Manifest { shape, ..new }, delivered, author: author.clone(), ..Self::default() };
        let folder = resume.map(|resume| resume.folder.join(FOLDER)).filter(|folder| folder.exists());
        let store = folder.map(|folder| Store::open(&folder)).transpose()?;
        let saved = if let Some(store) = &store { Manifest::load(store).await? } else { None };
        let is_ours =
            |saved: &Manifest| saved.authors.iter().any(|(author, end)| author == origin && delivered <= *end);
        let (Some(store), Some(saved)) = (store, saved.filter(is_ours)) else {
            let error = Error::lasting(
                "the target does not stand where the saved state does: one of them is from an earlier time",
            );
            return if delivered == 0 {
                Ok(journal)
            } else {
                Err(error.remedy(format!("restore the latest savepoint, or {FRESH}")))
            };
        };
        if delivered < saved.output.start {
            return Err(Error::lasting("the target has lost rows that were committed to it").remedy(FRESH));
        }
        if saved.recipe != journal.manifest.recipe
            || (saved.shape != journal.manifest.shape && delivered < saved.output.end)
        {
            let error =
                Error::lasting("the query, or how it reads its tables, is not what its saved state was made for");
            return Err(error.remedy(format!("undo the edit, or {FRESH}")));
        }
        for input in &saved.inputs {
            journal.checkpoints.push(store.read_parts(input).await?);
        }
        journal.manifest = Manifest { shape: journal.manifest.shape, ..saved };
        Ok(journal)
    }

    pub fn checkpoint(&self, input: usize) -> Option<Checkpoint> {
        self.checkpoints.get(input).cloned()
    }

    pub fn delivered(&self) -> Position {
        self.manifest.position(self.delivered)
    }

    /// Removes all that does not count, and reads the state.
    pub async fn open(&mut self, flow_folder: &Path, circuit: &Circuit, tenure: OwnedMutexGuard<()>) -> Result<State> {
        let folder = flow_folder.join(FOLDER);
        std::fs::create_dir_all(&folder).map_err(|error| unusable(&folder, error))?;
        let store = self.store.insert(Arc::new(Store::open(&folder)?.holding(tenure))).clone();
        let kept: BTreeSet<_> = self.manifest.objects().collect();
        if self.checkpoints.is_empty() {
            store.remove(MANIFEST).await?;
        }
        store.remove_all(|name| name != MANIFEST && !kept.contains(name)).await?;
        let mut state = State::new(circuit.nodes.len(), circuit.ttl);
        for number in self.manifest.state.clone() {
            let segment = store.require(&segment(number)).await?;
            self.changes += segment.len().max(SEGMENT_OVERHEAD);
            state.restore(&segment)?;
        }
        self.changes = self.changes.saturating_sub(state.bytes());
        Ok(state)
    }

    fn store(&self) -> Result<Arc<Store>> {
        self.store.clone().ok_or_else(|| Error::internal("a journal is not open"))
    }

    pub fn uncommitted_bytes(&self) -> usize {
        self.uncommitted_bytes
    }

    pub async fn write_output(&mut self, batch: &Batch) -> Result<()> {
        let encoded = batch.encode()?;
        self.uncommitted_bytes += encoded.len();
        write(&encoded.len(), &mut self.piece);
        self.piece.extend_from_slice(&encoded);
        if self.piece.len() >= PIECE_BYTES { self.end_piece().await } else { Ok(()) }
    }

    async fn end_piece(&mut self) -> Result<()> {
        if self.piece.is_empty() {
            return Ok(());
        }
        let (store, Manifest { output, authors, .. }) = (self.store()?, &mut self.manifest);
        store.write(&piece(output.end), std::mem::take(&mut self.piece)).await?;
        output.end += 1;
        match authors.last_mut().filter(|(author, _)| *author == self.author) {
            Some((_, end)) => *end = output.end,
            None => authors.push((self.author.clone(), output.end)),
        }
        Ok(())
    }

    pub async fn write_state(&mut self, state: &mut State) -> Result<()> {
        state.expire(temporal::now_millis());
        let (store, whole) = (self.store()?, self.changes > state.bytes().max(LEAST_CHANGES));
        if whole {
            (self.manifest.state.start, self.changes) = (self.manifest.state.end, 0);
        }
        for bytes in state.segments(whole) {
            self.changes += if whole { 0 } else { bytes.len().max(SEGMENT_OVERHEAD) };
            store.write(&segment(self.manifest.state.end), bytes).await?;
            self.manifest.state.end += 1;
        }
        Ok(())
    }

    /// Makes all that was written count, as of these checkpoints of the inputs. The output of the commit before must
    /// be with the target. The outer flow's checkpoint is at `checkpointed`, if it has one.
    pub async fn commit(&mut self, inputs: &[Checkpoint], checkpointed: Option<&Position>) -> Result<Unsent> {
        self.end_piece().await?;
        let (store, mut manifests) = (self.store()?, Vec::new());
        for (number, input) in inputs.iter().enumerate() {
            let last = self.checkpoints.get(number).zip(self.manifest.inputs.get(number));
            manifests.push(store.write_parts(input, last).await?);
        }
        (self.manifest.inputs, self.checkpoints) = (manifests, inputs.to_vec());
        self.let_go(checkpointed.and_then(place).map_or(0, |(_, pieces)| pieces));
        if self.committed.as_ref() != Some(&self.manifest) {
            store.write(MANIFEST, json(&self.manifest)?.into()).await?;
            if let Some(before) = self.committed.replace(self.manifest.clone()) {
                self.remove_since(before, &store).await?;
            }
        }
        let pieces = self.delivered..self.manifest.output.end;
        self.delivered = pieces.end;
        if !pieces.is_empty() || self.sent.is_empty() {
            self.sent.push_back((Instant::now(), pieces.end, std::mem::take(&mut self.uncommitted_bytes)));
        }
        Ok(Unsent { store, pieces, end: self.delivered() })
    }

    /// Leaves out the output that nobody can ask for again.
    fn let_go(&mut self, checkpointed: u64) {
        let mut kept: usize = self.sent.iter().map(|(_, _, bytes)| bytes).sum();
        while let Some(&(sent_at, end, bytes)) = self.sent.front()
            && end <= checkpointed
            && (kept > KEPT_BYTES || sent_at.elapsed() > KEPT_FOR)
        {
            self.sent.pop_front();
            (kept, self.manifest.output.start) = (kept - bytes, end);
        }
        let start = self.manifest.output.start;
        self.manifest.authors.retain(|(_, end)| *end >= start);
    }

    async fn remove_since(&self, before: Manifest, store: &Store) -> Result<()> {
        let now = &self.manifest;
        let is_used = |part: &String| now.inputs.iter().any(|input| input.parts.values().any(|used| used == part));
        let parts = before.inputs.into_iter().flat_map(|input| input.parts.into_values()).filter(|part| !is_used(part));
        let (state, output) = (before.state.start..now.state.start, before.output.start..now.output.start);
        for name in parts.chain(state.map(segment)).chain(output.map(piece)).collect::<Vec<_>>() {
            store.remove(&name).await?;
        }
        Ok(())
    }
}

impl Unsent {
    pub fn has_rows(&self) -> bool {
        !self.pieces.is_empty()
    }

    pub async fn read(&self, number: u64, table: &Arc<Table>) -> Result<Vec<Batch>> {
        let bytes = self.store.require(&piece(number)).await?;
        let mut rest = &bytes[..];
        std::iter::from_fn(|| (!rest.is_empty()).then(|| Batch::decode(table.clone(), read(&mut rest)?))).collect()
    }
}

/// Copies the journal of a flow, if it has one, even while that runs.
pub async fn copy(from_flow: &Path, to_flow: &Path) -> Result<()> {
    let (from, to) = (from_flow.join(FOLDER), to_flow.join(FOLDER));
    if !from.exists() {
        return Ok(());
    }
    std::fs::create_dir_all(&to).map_err(|error| unusable(&to, error))?;
    let (from, to, mut copied) = (Store::open(&from)?, Store::open(&to)?, BTreeSet::new());
    let mut try_once = async || {
        let Some(manifest) = Manifest::load(&from).await? else { return Ok(()) };
        let wanted: BTreeSet<_> = manifest.objects().collect();
        for name in &wanted - &copied {
            to.write(&name, from.require(&name).await?).await?;
            copied.insert(name);
        }
        to.remove_all(|name| !wanted.contains(name)).await?;
        to.write(MANIFEST, json(&manifest)?.into()).await
    };
    for _ in 1..COPY_TRIES {
        if try_once().await.is_ok() {
            return Ok(());
        }
    }
    try_once().await
}
