//! A connection on which a server sends its binlog.

use std::sync::Arc;
use std::time::Duration;

use rowtide_core::{Error, Fault, Result};
use rowtide_mysql_client::{self as client, BinlogRequest, Connection};

use super::cursor::Cursor;
use super::gtid::GtidSet;
use super::point::{Offset, Point};
use crate::server::Server;

#[derive(Clone, Copy)]
pub enum Start<'a> {
    /// At the head of a file.
    File(&'a str),
    /// At a place that was seen on this very server a moment ago, so its offset can be trusted.
    Seen(&'a Point),
    /// At a place from storage: by GTID where it has one.
    Saved(&'a Point),
}

/// A start, as one server can be asked for it.
#[derive(Clone)]
pub struct Request {
    pub server: Arc<Server>,
    pub point: Point,
    /// The transactions to leave out, unless the point's offset is asked for.
    pub by_gtid: Option<GtidSet>,
}

pub struct Dump {
    connection: Connection,
    request: Request,
    server_id: u32,
    checksums: bool,
}

impl Request {
    pub fn new(server: &Arc<Server>, start: Start<'_>) -> Self {
        let mut point = match start {
            Start::File(file) => {
                let gtids = server.has_gtids.then(GtidSet::default);
                Point { server: server.identity.clone(), file: file.into(), byte: Offset::FIRST_EVENT, gtids }
            }
            Start::Seen(point) | Start::Saved(point) => point.clone(),
        };
        point.gtids = point.gtids.filter(|_| server.has_gtids);
        let by_gtid = point.gtids.clone().filter(|_| matches!(start, Start::Saved(_)) || point.file.is_empty());
        Self { server: server.clone(), point, by_gtid }
    }

    /// Whether all that `other` asks for comes in answer to this one.
    pub fn serves(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.point, &other.point);
        let has_offset = |point: &Point| point.server == self.server.identity && !point.file.is_empty();
        let by_offset = (has_offset(ours) && has_offset(theirs)).then(|| ours.offset() <= theirs.offset());
        let is_earlier = match (&ours.gtids, &theirs.gtids) {
            // MariaDB's numbers can go backwards.
            (Some(ours), Some(theirs)) => {
                theirs.covers(ours) && !(self.server.version.mariadb && by_offset == Some(false))
            }
            _ => self.by_gtid.is_none() && other.by_gtid.is_none() && by_offset == Some(true),
        };
        is_earlier && self.server.identity == other.server.identity
    }
}

impl Dump {
    /// With no `server_id` the log ends at its newest event, and disturbs no other reader.
    pub async fn open(request: Request, server_id: Option<u32>) -> Result<Self> {
        let Request { server, point, by_gtid } = &request;
        let mut connection = server.connect().await?;
        let heartbeat = server.config.heartbeat;
        let mut setup = format!(
            "SET @master_binlog_checksum = @@global.binlog_checksum, @source_binlog_checksum = @@global.binlog_checksum,
                 @master_heartbeat_period = {0}, @source_heartbeat_period = {0}, @mariadb_slave_capability = 4",
            heartbeat.as_nanos()
        );
        if let Some(gtids) = by_gtid.as_ref().filter(|_| server.version.mariadb) {
            setup += &format!(", @slave_connect_state = '{gtids}'");
        }
        let checksums =
            connection.query_one(&format!("{setup}; SELECT @master_binlog_checksum")).await?.text(0) != "NONE";
        let encoded = by_gtid.as_ref().map(GtidSet::encode);
        let from = match &encoded {
            Some(_) if server.version.mariadb => BinlogRequest::Offset { file: "", offset: Offset::FIRST_EVENT as u32 },
            Some(set) => BinlogRequest::Gtids(set),
            // A request has 32 bits for its offset. Past those, the file is read from its head.
            None => BinlogRequest::Offset {
                file: &point.file,
                offset: point.byte.try_into().unwrap_or(Offset::FIRST_EVENT as u32),
            },
        };
        let least_patience = Duration::from_secs(if server_id.is_some() { 3 } else { 60 });
        let server_id = server_id.unwrap_or(0);
        connection.request_binlog(server_id, from).await?;
        connection.set_patience(Some((3 * heartbeat).max(least_patience)));
        Ok(Self { connection, request, server_id, checksums })
    }

    pub fn server(&self) -> Arc<str> {
        self.request.server.identity.clone()
    }

    /// The place before the first event.
    pub fn cursor(&self) -> Cursor {
        Cursor { checksums: self.checksums, ..Cursor::default() }
    }

    /// The next event, if it has arrived.
    #[inline]
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        self.connection.next_packet().map_err(|error| refusal(error, self.server_id, &self.request.point))
    }

    /// Waits until `next` gives nothing only at the end.
    #[inline]
    pub async fn ready(&mut self) -> Result<()> {
        Ok(self.connection.ready().await?)
    }

    /// The same for a log that should never end.
    pub async fn wait(&mut self) -> Result<()> {
        self.connection.wait().await?.then_some(()).ok_or_else(|| Error::passing("the server ended the binlog stream"))
    }

    pub async fn rest(&mut self, time: Duration) -> Result<()> {
        Ok(self.connection.rest(time).await?)
    }
}

fn refusal(error: client::Error, server_id: u32, point: &Point) -> Error {
    let client::Error::Server { code, message } = &error else { return error.into() };
    match code {
        _ if *code == 4052 || message.contains("same server_uuid/server_id") => {
            Error::lasting(format!("another reader of the binlog uses server-id {server_id}"))
                .remedy("give each job and replica its own `server-id`, or leave the option out")
        }
        1236 => unsent(point, message),
        1045 | 1227 => {
            Error::lasting("the account may not read the binlog").remedy("grant it REPLICATION SLAVE ON *.*")
        }
        _ => error.into(),
    }
}

pub fn unsent(from: &Point, why: &str) -> Error {
    Error::new(Fault::Doubtful, format!("the server cannot send its binlog from {from}: {why}"))
        .remedy(format!("if that part has been purged, {}, and keep binlogs for longer", crate::START_OVER))
}
