//! A binlog connection, read as transactions.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rowtide_core::{Error, Fault, Result};
use rowtide_mysql_catalog::Xid;
use rowtide_mysql_client::{Malformed, Reader};

use super::cursor::{Cursor, Mark};
use super::dump::{self, Dump, Request, Start};
use super::event::{self, Header, Opening, Payload, Query, kind};
use super::gtid::GtidSet;
use super::point::{Offset, Point, Stamp};
use super::pump::Tap;
use super::relay::{Boarded, Seat};
use crate::config::any_server_id;
use crate::server::Server;

pub enum Item<'a> {
    /// A transaction opens; [`Log::transaction`] describes it.
    Begin,
    /// What follows takes effect only if a later transaction commits it.
    XaStart,
    TableMap(&'a [u8]),
    Rows {
        kind: u8,
        body: &'a [u8],
    },
    Query(Query<'a>),
    XaPrepare {
        xid: Xid,
        one_phase: bool,
    },
    Commit,
    Rollback,
    /// The transaction is over, and [`Log::point`] lies after it.
    End,
    Nothing,
}

pub struct Transaction {
    pub stamp: Stamp,
    pub millis: i64,
    /// The events that came before this one, from `BEGIN` on.
    pub events: u64,
    several_statements: bool,
    /// It lies before the log's start, and came only for another flow's sake.
    is_passed_over: bool,
}

enum Feed {
    Own(Box<Dump>),
    Relayed(Tap),
}

pub struct Log {
    feed: Feed,
    /// And the place from which on the server leaves out no transaction, whatever the log was opened at.
    seat: Option<(Seat, Offset)>,
    payload: Option<Payload>,
    inflated: Vec<u8>,
    state: State,
}

struct State {
    server: Arc<Server>,
    point: Point,
    cursor: Cursor,
    /// Events that end here or before were not asked for.
    wanted_from: Offset,
    /// Nor were these transactions, which all start before this place. A connection of its own would leave them out.
    unwanted: Option<(GtidSet, Offset)>,
    /// Events up to here were read on an earlier connection.
    had: Mark,
    /// The GTIDs before the start are to be learnt from the head of its file.
    learn_gtids: bool,
    transaction: Option<Transaction>,
    /// An item that the last event gives besides its own.
    owed: Option<Item<'static>>,
}

impl Log {
    /// With no `server_id` the log ends at its newest event, and disturbs no other reader.
    pub async fn open(server: &Arc<Server>, start: Start<'_>, server_id: Option<u32>) -> Result<Self> {
        let request = Request::new(server, start);
        let dump = Dump::open(request.clone(), server_id).await?;
        let state = State { learn_gtids: matches!(start, Start::File(_)), ..State::new(request, dump.cursor()) };
        Self::begin(Feed::Own(Box::new(dump)), state).await
    }

    /// A log that never ends, and shares one connection with others: at once, or else when it has caught up.
    pub async fn share(server: &Arc<Server>, start: Start<'_>, seat: &Seat, spill_folder: &Path) -> Result<Self> {
        let request = Request::new(server, start);
        // It is for the server to refuse a place that it lacks, or to leave out what it has yet to get as a replica.
        let (is_past, end) = (server.now().await?.has_passed(&request.point), server.end().await?);
        let boarded = if is_past { seat.board(request.clone(), spill_folder).await? } else { None };
        let Some(Boarded { tap, cursor, request: shared }) = boarded else {
            seat.stay_apart();
            let log = Self::open(server, start, Some(any_server_id())).await?;
            return Ok(Self { seat: is_past.then(|| (seat.clone(), end)), ..log });
        };
        let unwanted = request.by_gtid.clone().zip(shared.point.gtids).map(|(ours, first)| (ours.after(&first), end));
        Self::begin(Feed::Relayed(tap), State { unwanted, ..State::new(request, cursor) }).await
    }

    async fn begin(feed: Feed, state: State) -> Result<Self> {
        let mut log = Self { feed, seat: None, payload: None, inflated: Vec::new(), state };
        // The first event only names the file. Waiting for it brings a refusal to light now.
        log.read().await?;
        Ok(log)
    }

    /// The place after the last whole transaction.
    pub fn point(&self) -> &Point {
        &self.state.point
    }

    /// The place after the last event.
    pub fn offset(&self) -> Offset {
        self.state.cursor.offset
    }

    pub fn transaction(&self) -> Option<&Transaction> {
        self.state.transaction.as_ref().filter(|transaction| !transaction.is_passed_over)
    }

    /// Whether the last event has more items to give.
    pub fn is_within_event(&self) -> bool {
        self.state.owed.is_some() || self.payload.is_some()
    }

    /// The next item with the transaction that it is part of, if it has arrived.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(Item<'_>, Option<&Transaction>)>> {
        let state = &mut self.state;
        let item = if let Some(item) = state.owed.take() {
            item
        } else if let Some(payload) = &mut self.payload {
            if payload.next(&mut self.inflated)? {
                let mut body = Reader(&self.inflated);
                state.interpret(&Header::read(&mut body)?, body, &mut None)?
            } else {
                self.payload = None;
                Item::Nothing
            }
        } else {
            let event = match &mut self.feed {
                Feed::Own(dump) => dump.next()?,
                Feed::Relayed(tap) => tap.next()?,
            };
            match event {
                Some(event) => state.receive(event, &mut self.payload)?,
                None => return Ok(None),
            }
        };
        if state.transaction.as_ref().is_some_and(|transaction| transaction.is_passed_over) {
            state.transaction.take_if(|_| matches!(item, Item::End));
            return Ok(Some((Item::Nothing, None)));
        }
        if let Item::End = item {
            state.end();
        }
        Ok(Some((item, state.transaction.as_ref())))
    }

    /// The next item, or `None` at the end of a log that ends.
    #[inline]
    pub async fn read(&mut self) -> Result<Option<(Item<'_>, Option<&Transaction>)>> {
        if !self.is_within_event() {
            match &mut self.feed {
                Feed::Own(dump) => dump.ready().await?,
                Feed::Relayed(tap) => tap.wait().await?,
            }
        }
        self.next()
    }

    /// Lets events pile up for a while.
    pub async fn rest(&mut self, time: Duration) -> Result<()> {
        match &mut self.feed {
            Feed::Own(dump) => dump.rest(time).await?,
            Feed::Relayed(_) => tokio::time::sleep(time).await,
        }
        Ok(())
    }

    /// Waits for more to arrive, after `next` gave nothing. For a log that should never end.
    pub async fn wait(&mut self) -> Result<()> {
        let State { server, cursor, had, .. } = &mut self.state;
        let seat = self.seat.as_ref().filter(|(_, from)| cursor.offset >= *from);
        if let Some((tap, before)) = seat.and_then(|(seat, _)| seat.join(&server.identity, cursor.mark())) {
            *had = std::mem::replace(cursor, before).mark();
            (self.feed, self.seat) = (Feed::Relayed(tap), None);
        }
        match &mut self.feed {
            Feed::Own(dump) => dump.wait().await,
            Feed::Relayed(tap) => tap.wait().await,
        }
    }
}

impl State {
    fn new(Request { server, point, by_gtid }: Request, cursor: Cursor) -> Self {
        Self {
            server,
            wanted_from: if by_gtid.is_some() { Offset::default() } else { point.offset() },
            point,
            cursor,
            unwanted: None,
            had: Mark::default(),
            learn_gtids: false,
            transaction: None,
            owed: None,
        }
    }

    #[inline]
    fn receive<'a>(&mut self, event: &'a [u8], payload: &mut Option<Payload>) -> Result<Item<'a>> {
        let (header, body) = self.cursor.pass(event)?;
        if self.cursor.mark() <= self.had
            || self.cursor.offset < self.wanted_from
            || (self.cursor.offset == self.wanted_from && header.end != 0)
        {
            return Ok(Item::Nothing);
        }
        let item = self.interpret(&header, body, payload)?;
        // Asked by GTID, a server starts at the head of a file and skips ahead. The point must not go back with it.
        if self.transaction.is_none()
            && (self.point.server != self.server.identity || self.cursor.offset > self.point.offset())
        {
            self.move_point(self.cursor.offset.byte);
        }
        Ok(item)
    }

    #[inline]
    fn move_point(&mut self, byte: u64) {
        self.point.byte = byte;
        if self.point.file != self.cursor.file || self.point.server != self.server.identity {
            (self.point.file, self.point.server) = (self.cursor.file.clone(), self.server.identity.clone());
        }
    }

    #[inline]
    fn interpret<'a>(&mut self, header: &Header, body: Reader<'a>, payload: &mut Option<Payload>) -> Result<Item<'a>> {
        if let Some(transaction) = self.transaction.as_mut().filter(|_| header.kind != kind::HEARTBEAT) {
            transaction.events += 1;
        }
        Ok(match header.kind {
            kind if kind::is_opening(kind) => self.begin(header, Opening::read(header, body)?)?,
            kind::TABLE_MAP => self.inside(Item::TableMap(body.0))?,
            kind if kind::is_rows(kind) => self.inside(Item::Rows { kind, body: body.0 })?,
            kind::XID => self.last(Item::Commit),
            kind::QUERY | kind::EXECUTE_LOAD_QUERY | kind::MARIADB_QUERY_COMPRESSED => {
                self.query(Query::read(header.kind, body)?)?
            }
            kind::XA_PREPARE => {
                let (xid, one_phase) = event::xa_prepare(body)?;
                self.last(Item::XaPrepare { xid, one_phase })
            }
            kind::TRANSACTION_PAYLOAD => {
                *payload = Some(Payload::read(body)?);
                Item::Nothing
            }
            kind::PREVIOUS_GTIDS | kind::MARIADB_GTID_LIST => {
                if header.flags & Header::ARTIFICIAL == 0
                    && std::mem::take(&mut self.learn_gtids)
                    && self.server.has_gtids
                {
                    self.point.gtids = Some(event::earlier_gtids(header.kind, body)?);
                }
                Item::Nothing
            }
            kind::ROTATE | kind::FORMAT_DESCRIPTION => Item::Nothing,
            kind::INCIDENT => {
                let lost = format!("after {}, the server notes that changes are missing from its binlog", self.point);
                return Err(Error::lasting(lost).remedy(crate::START_OVER));
            }
            kind if kind::is_inert(kind) || header.flags & Header::IGNORABLE != 0 => Item::Nothing,
            kind => {
                let unknown = format!(
                    "after {}, the binlog has an event of unknown type {kind}, which may hold rows",
                    self.point
                );
                return Err(Error::lasting(unknown).remedy("upgrade rowtide"));
            }
        })
    }

    fn begin(&mut self, header: &Header, opening: Opening) -> Result<Item<'static>> {
        if self.transaction.is_some() {
            let cut = format!("the transaction after {} has no end in the binlog", self.point);
            return Err(Error::new(Fault::Doubtful, cut).remedy(crate::START_OVER));
        }
        let mut start = self.cursor.offset;
        start.byte = start.byte.saturating_sub(header.size.into());
        if self.unwanted.take_if(|(_, end)| start >= *end).is_some_and(|(gtids, _)| gtids.awaits_last()) {
            return Err(dump::unsent(&self.point, "it has no such transaction"));
        }
        let unwanted = self.unwanted.as_mut().zip(opening.gtid.as_ref());
        let is_passed_over = unwanted.is_some_and(|((gtids, _), gtid)| gtids.passes_over(gtid));
        if !is_passed_over {
            self.point.gtids.take_if(|_| opening.gtid.is_none());
            self.move_point(start.byte);
        }
        self.transaction = Some(Transaction {
            stamp: Stamp { start, gtid: opening.gtid },
            millis: opening.committed_micros.map_or(i64::from(header.seconds) * 1000, |micros| micros as i64 / 1000),
            events: u64::from(opening.several_statements),
            several_statements: opening.several_statements,
            is_passed_over,
        });
        self.owed = opening.xa.then_some(Item::XaStart);
        Ok(Item::Begin)
    }

    fn query<'a>(&mut self, query: Query<'a>) -> Result<Item<'a>> {
        let transaction = self.transaction.as_mut().ok_or(Malformed)?;
        // The server writes these four itself, always in this spelling.
        Ok(match &*query.sql {
            b"COMMIT" => self.last(Item::Commit),
            b"ROLLBACK" => self.last(Item::Rollback),
            sql if sql == b"BEGIN" || sql.starts_with(b"XA START") => {
                transaction.several_statements = true;
                if sql == b"BEGIN" { Item::Nothing } else { Item::XaStart }
            }
            // CREATE TABLE ... SELECT, whose rows follow.
            sql if transaction.several_statements
                || (sql.starts_with(b"CREATE TABLE") && sql.ends_with(b" START TRANSACTION")) =>
            {
                transaction.several_statements = true;
                Item::Query(query)
            }
            _ => self.last(Item::Query(query)),
        })
    }

    fn inside<'a>(&self, item: Item<'a>) -> Result<Item<'a>> {
        Ok(self.transaction.as_ref().map(|_| item).ok_or(Malformed)?)
    }

    fn last<'a>(&mut self, item: Item<'a>) -> Item<'a> {
        self.owed = Some(Item::End);
        item
    }

    fn end(&mut self) {
        let gtid = self.transaction.take().and_then(|transaction| transaction.stamp.gtid);
        if let (Some(gtids), Some(gtid)) = (&mut self.point.gtids, gtid) {
            gtids.insert(&gtid);
        }
        self.move_point(self.cursor.offset.byte);
    }
}
