//! Passes the events of one binlog connection on to several flows, unread.
//!
//! The slowest flow sets the pace. But a flow that is left within a transaction keeps its locks in the target, and
//! those may be just what the slowest waits for. So while one flow stands still and another has run dry, the pump goes
//! on to the end of that transaction, and keeps it on disk for those that have no room.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rowtide_core::spool::Spool;
use rowtide_core::{Error, Result};
use rowtide_mysql_client::Reader;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::cursor::{Cursor, Mark};
use super::dump::Dump;
use super::event::{Header, kind};
use super::point::Offset;

const BLOCK_BYTES: usize = 256 << 10;
const BLOCKS_AHEAD: usize = 32;
/// Well within the time for which SQLite waits for a lock.
const STALL: Duration = Duration::from_secs(1);

/// Events, each after its length.
type Block = Arc<Vec<u8>>;

/// It runs until its last tap is dropped.
pub struct Pump {
    server: Arc<str>,
    /// Before this place, the server may leave transactions out.
    whole_from: Offset,
    shared: Arc<Shared>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    given: Notify,
    taken: Notify,
}

#[derive(Default)]
struct State {
    /// After the last block.
    cursor: Cursor,
    /// For each tap, until it is dropped.
    queues: Vec<Option<Queue>>,
    failure: Option<Error>,
}

/// The blocks that a tap has yet to take, in the order of these fields.
#[derive(Default)]
struct Queue {
    spilt: Option<Box<dyn Iterator<Item = Result<Vec<u8>>> + Send>>,
    held: VecDeque<Block>,
    spilling: Option<Spool>,
    length: usize,
}

pub struct Tap {
    pump: Arc<Pump>,
    queue: usize,
    block: Block,
    read: usize,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Queue {
    fn push(&mut self, block: &Block, folder: &Path) -> Result<()> {
        match self.length < BLOCKS_AHEAD && self.spilling.is_none() {
            true => self.held.push_back(block.clone()),
            false => self.spilling.get_or_insert_with(|| Spool::new(folder, 0)).push(block)?,
        }
        self.length += 1;
        Ok(())
    }

    fn pop(&mut self) -> Result<Option<Block>> {
        loop {
            let spilt = self.spilt.as_mut().and_then(Iterator::next).transpose()?;
            self.spilt.take_if(|_| spilt.is_none());
            if let Some(block) = spilt.map(Arc::new).or_else(|| self.held.pop_front()) {
                self.length -= 1;
                return Ok(Some(block));
            }
            let Some(spool) = self.spilling.take() else { return Ok(None) };
            self.spilt = Some(Box::new(spool.read()?));
        }
    }
}

impl Pump {
    /// Also gives so many taps, which get every event.
    pub fn start(dump: Dump, whole_from: Offset, taps: usize, spill_folder: PathBuf) -> (Arc<Self>, Vec<Tap>) {
        let (server, cursor, shared) = (dump.server(), dump.cursor(), Arc::<Shared>::default());
        let queues = (0..taps).map(|_| Some(Queue::default())).collect();
        *shared.state() = State { cursor: cursor.clone(), queues, failure: None };
        let mut task = JoinSet::new();
        task.spawn(Run { dump, cursor, shared: shared.clone(), opening: None, overruns: false, spill_folder }.run());
        let pump = Arc::new(Self { server, whole_from, shared, _task: task });
        (pump.clone(), (0..taps).map(|queue| pump.tap(queue)).collect())
    }

    pub fn has_failed(&self) -> bool {
        self.shared.state().failure.is_some()
    }

    /// A tap, and the place that it starts from, if a flow that has read `server`'s log up to `mark` misses nothing by it.
    pub fn join(self: &Arc<Self>, server: &str, mark: Mark) -> Option<(Tap, Cursor)> {
        let mut state = self.shared.state();
        if *self.server != *server || mark.0 < self.whole_from || mark < state.cursor.mark() || state.failure.is_some()
        {
            return None;
        }
        let queue = state.queues.iter().position(Option::is_none).unwrap_or(state.queues.len());
        let length = state.queues.len().max(queue + 1);
        state.queues.resize_with(length, || None);
        state.queues[queue] = Some(Queue::default());
        Some((self.tap(queue), state.cursor.clone()))
    }

    fn tap(self: &Arc<Self>, queue: usize) -> Tap {
        Tap { pump: self.clone(), queue, block: Block::default(), read: 0 }
    }
}

struct Run {
    dump: Dump,
    cursor: Cursor,
    shared: Arc<Shared>,
    /// The event that opens the next transaction, if the last block ended just before it.
    opening: Option<Vec<u8>>,
    /// Some tap has no room, and the pump is on its way to the end of a transaction.
    overruns: bool,
    spill_folder: PathBuf,
}

impl Run {
    async fn run(mut self) {
        loop {
            self.await_room().await;
            let block = self.gather().await.map(Arc::new);
            let mut state = self.shared.state();
            state.cursor.clone_from(&self.cursor);
            let mut queues = state.queues.iter_mut().flatten();
            state.failure = block.and_then(|block| queues.try_for_each(|it| it.push(&block, &self.spill_folder))).err();
            self.shared.given.notify_waiters();
            if state.failure.is_some() {
                return;
            }
        }
    }

    async fn await_room(&mut self) {
        let stalled = Instant::now() + if self.overruns { Duration::ZERO } else { STALL };
        loop {
            let lengths: Vec<_> = self.shared.state().queues.iter().flatten().map(|queue| queue.length).collect();
            let is_awaited = self.opening.is_none() && lengths.contains(&0);
            self.overruns = lengths.iter().any(|&length| length >= BLOCKS_AHEAD);
            if !self.overruns || (is_awaited && Instant::now() >= stalled) {
                return;
            }
            tokio::select! {
                () = self.shared.taken.notified() => {}
                () = tokio::time::sleep_until(stalled), if is_awaited => {}
            }
        }
    }

    async fn gather(&mut self) -> Result<Vec<u8>> {
        let mut block = Vec::new();
        let mut push = |event: &[u8], block: &mut Vec<u8>| {
            block.extend_from_slice(&(event.len() as u32).to_le_bytes());
            block.extend_from_slice(event);
            self.cursor.pass(event).map(drop)
        };
        match self.opening.take() {
            Some(event) => push(&event, &mut block)?,
            None => self.dump.wait().await?,
        }
        while block.len() < BLOCK_BYTES
            && let Some(event) = self.dump.next()?
        {
            if self.overruns && kind::is_opening(Header::read(&mut Reader(event))?.kind) {
                self.opening = Some(event.to_vec());
                break;
            }
            push(event, &mut block)?;
        }
        Ok(block)
    }
}

impl Tap {
    /// The next event, if it has arrived.
    #[inline]
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        if !self.has_event()? {
            return Ok(None);
        }
        let mut rest = Reader(&self.block[self.read..]);
        let length = rest.u32()? as usize;
        self.read += size_of::<u32>() + length;
        Ok(Some(rest.take(length)?))
    }

    /// Waits until `next` has an event.
    pub async fn wait(&mut self) -> Result<()> {
        let shared = self.pump.shared.clone();
        loop {
            let given = shared.given.notified();
            if self.has_event()? {
                return Ok(());
            }
            given.await;
        }
    }

    #[inline]
    fn has_event(&mut self) -> Result<bool> {
        while self.read == self.block.len() {
            let mut state = self.pump.shared.state();
            let Some(block) = state.queues[self.queue].as_mut().map_or(Ok(None), Queue::pop)? else {
                return state.failure.clone().map_or(Ok(false), Err);
            };
            (self.block, self.read) = (block, 0);
            self.pump.shared.taken.notify_one();
        }
        Ok(true)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.pump.shared.state().queues[self.queue] = None;
        self.pump.shared.taken.notify_one();
    }
}
