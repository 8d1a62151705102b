//! The layouts of single events.

use std::borrow::Cow;
use std::io::Read;

use rowtide_mysql_catalog::{Session, Xid};
use rowtide_mysql_client::{Malformed, Reader};
use uuid::Uuid;

use super::gtid::{Gtid, GtidSet, read_tag, read_varint};

type Result<T> = std::result::Result<T, Malformed>;

/// Event types, by their names in the servers' sources.
pub mod kind {
    pub const QUERY: u8 = 2;
    pub const ROTATE: u8 = 4;
    pub const FORMAT_DESCRIPTION: u8 = 15;
    pub const XID: u8 = 16;
    pub const EXECUTE_LOAD_QUERY: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const PREVIOUS_GTIDS: u8 = 35;
    pub const XA_PREPARE: u8 = 38;
    pub const PARTIAL_UPDATE_ROWS: u8 = 39;
    pub const TRANSACTION_PAYLOAD: u8 = 40;
    pub const GTID_TAGGED: u8 = 42;
    pub const MARIADB_GTID: u8 = 162;
    pub const MARIADB_GTID_LIST: u8 = 163;
    pub const MARIADB_QUERY_COMPRESSED: u8 = 165;

    pub fn is_opening(kind: u8) -> bool {
        matches!(kind, GTID | ANONYMOUS_GTID | GTID_TAGGED | MARIADB_GTID)
    }

    /// Write, update and delete in their first and second forms, plain and as MariaDB compresses them.
    pub fn is_rows(kind: u8) -> bool {
        matches!(kind, 23..=25 | 30..=32 | PARTIAL_UPDATE_ROWS | 166..=171)
    }

    /// Events that are known to change no row: the context of a statement, annotations and bookkeeping.
    pub fn is_inert(kind: u8) -> bool {
        matches!(kind, 3 | 5 | 9 | 11 | 13 | 14 | 17 | HEARTBEAT | 28 | 29 | 36 | 37 | 160 | 161 | 164)
    }
}

pub struct Header {
    pub seconds: u32,
    pub kind: u8,
    pub server: u32,
    pub size: u32,
    /// The low half of the offset after the event, or zero.
    pub end: u32,
    pub flags: u16,
}

impl Header {
    pub const SIZE: usize = 19;
    /// The event was made up for this connection.
    pub const ARTIFICIAL: u16 = 0x20;
    pub const IGNORABLE: u16 = 0x80;

    #[inline]
    pub fn read(bytes: &mut Reader<'_>) -> Result<Self> {
        Ok(Self {
            seconds: bytes.u32()?,
            kind: bytes.u8()?,
            server: bytes.u32()?,
            size: bytes.u32()?,
            end: bytes.u32()?,
            flags: bytes.u16()?,
        })
    }
}

/// The event that opens a transaction.
#[derive(Default)]
pub struct Opening {
    pub gtid: Option<Gtid>,
    pub committed_micros: Option<u64>,
    /// MariaDB says so here, where MySQL logs `BEGIN` or `XA START`.
    pub several_statements: bool,
    pub xa: bool,
}

impl Opening {
    pub fn read(header: &Header, mut body: Reader<'_>) -> Result<Self> {
        match header.kind {
            kind::MARIADB_GTID => {
                let (number, domain, flags) = (body.u64()?, body.u32()?, body.u8()?);
                let gtid = Some(Gtid::MariaDb { domain, server: header.server, number });
                Ok(Self { gtid, committed_micros: None, several_statements: flags & 1 == 0, xa: flags & 64 != 0 })
            }
            kind::GTID_TAGGED => {
                // A header of three numbers, then numbered fields: flags, server, number, tag.
                let skip = |body: &mut Reader<'_>, count| (0..count).try_for_each(|_| read_varint(body).map(drop));
                skip(&mut body, 6)?;
                let mut server = [0; 16];
                for byte in &mut server {
                    *byte = read_varint(&mut body)? as u8;
                }
                skip(&mut body, 1)?;
                let number = read_varint(&mut body)? >> 1;
                skip(&mut body, 1)?;
                let origin = (Uuid::from_bytes(server), read_tag(&mut body)?);
                Ok(Self { gtid: Some(Gtid::MySql { origin, number }), ..Self::default() })
            }
            _ => {
                let (_flags, server, number) = (body.u8()?, Uuid::from_bytes(body.array()?), body.u64()?);
                let committed_micros =
                    body.take(17).and_then(|_| body.uint(7)).ok().map(|micros| micros & ((1 << 55) - 1));
                let gtid = (header.kind == kind::GTID).then_some(Gtid::MySql { origin: (server, None), number });
                Ok(Self { gtid, committed_micros, ..Self::default() })
            }
        }
    }
}

/// The GTIDs that come before a file, from the event at its head.
pub fn earlier_gtids(kind: u8, mut body: Reader<'_>) -> Result<GtidSet> {
    if kind == kind::PREVIOUS_GTIDS {
        return GtidSet::decode(body);
    }
    let mut set = GtidSet::default();
    for _ in 0..body.u32()? & 0x0fff_ffff {
        set.insert(&Gtid::MariaDb { domain: body.u32()?, server: body.u32()?, number: body.u64()? });
    }
    Ok(set)
}

/// A statement, in the character set of the client that sent it.
pub struct Query<'a> {
    pub sql: Cow<'a, [u8]>,
    database: &'a [u8],
    variables: &'a [u8],
}

impl<'a> Query<'a> {
    pub fn read(kind: u8, mut body: Reader<'a>) -> Result<Self> {
        let (_thread_and_duration, database, _error, variables) = (body.u64()?, body.u8()?, body.u16()?, body.u16()?);
        if kind == kind::EXECUTE_LOAD_QUERY {
            body.take(13)?;
        }
        let (variables, database, _nul) = (body.take(variables.into())?, body.take(database.into())?, body.u8()?);
        let sql = if kind == kind::MARIADB_QUERY_COMPRESSED { inflate(body)?.into() } else { body.0.into() };
        Ok(Self { sql, database, variables })
    }

    /// The session's settings, and the id of its client's collation.
    pub fn session(&self, mariadb: bool) -> Result<(Session, Option<u16>)> {
        let database = (!self.database.is_empty()).then(|| String::from_utf8_lossy(self.database).into_owned());
        let (mut session, mut client) = (Session { database, ..Session::default() }, None);
        let mut bytes = Reader(self.variables);
        while let Ok(code) = bytes.u8() {
            match code {
                0 if mariadb => session.explicit_defaults_for_timestamp = Some(bytes.u32()? & 1 << 24 != 0),
                1 => session.sql_mode = bytes.u64()?,
                4 => (client, _, session.server_collation) = (Some(bytes.u16()?), bytes.u16()?, Some(bytes.u16()?)),
                16 => session.explicit_defaults_for_timestamp = Some(bytes.u8()? != 0),
                18 => session.utf8mb4_collation = Some(bytes.u16()?),
                // The others are only stepped over.
                7 | 8 => drop(bytes.u16()?),
                13 => drop(bytes.take(3)?),
                0 | 3 | 10 => drop(bytes.u32()?),
                9 | 17 => drop(bytes.u64()?),
                5 | 6 => drop(bytes.counted(1)?),
                11 => drop((bytes.counted(1)?, bytes.counted(1)?)),
                12 => (0..Some(bytes.u8()?).filter(|&count| count != 254).unwrap_or(0))
                    .try_for_each(|_| bytes.terminated().map(drop))?,
                _ => break,
            }
        }
        Ok((session, client))
    }
}

/// Says which table the following rows belong to, and how its columns are stored.
pub struct TableMap<'a> {
    pub database: &'a str,
    pub name: &'a str,
    pub types: &'a [u8],
    pub metadata: &'a [u8],
}

/// The number by which a table map or a rows event refers to its table.
#[inline]
pub fn table_number(body: &[u8]) -> Result<u64> {
    Ok(Reader(body).u64()? & 0xffff_ffff_ffff)
}

impl<'a> TableMap<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self> {
        let mut body = Reader(body);
        body.take(8)?;
        let mut name = || {
            let name = body.counted(1)?;
            body.u8().and_then(|_| str::from_utf8(name).map_err(|_| Malformed))
        };
        Ok(Self { database: name()?, name: name()?, types: body.packed_bytes()?, metadata: body.packed_bytes()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
}

pub struct Rows<'a> {
    pub operation: Operation,
    /// If not, nothing cascades.
    pub checks_foreign_keys: bool,
    pub columns: usize,
    /// One bit for each column that the images hold: before and after for an update, else the same twice.
    pub present: [&'a [u8]; 2],
    pub images: Cow<'a, [u8]>,
}

impl<'a> Rows<'a> {
    pub fn read(kind: u8, body: &'a [u8]) -> Result<Self> {
        let operation = match kind {
            23 | 30 | 166 | 169 => Operation::Insert,
            25 | 32 | 168 | 171 => Operation::Delete,
            _ => Operation::Update,
        };
        let mut body = Reader(body);
        body.take(6)?;
        let checks_foreign_keys = body.u16()? & 1 << 1 == 0;
        if !matches!(kind, 23..=25 | 166..=168) {
            let extra = body.u16()?.checked_sub(2).ok_or(Malformed)?;
            body.take(extra.into())?;
        }
        let columns = body.packed()? as usize;
        let first = body.take(columns.div_ceil(8))?;
        let second = if operation == Operation::Update { body.take(first.len())? } else { first };
        let images = if kind >= 166 { inflate(body)?.into() } else { body.0.into() };
        Ok(Self { operation, checks_foreign_keys, columns, present: [first, second], images })
    }
}

/// MariaDB's compression, of events and of columns: a byte of flags, the plain length, and a zlib stream.
pub fn inflate(mut bytes: Reader<'_>) -> Result<Vec<u8>> {
    let flags = bytes.u8()?;
    let length = bytes.big_endian(usize::from(flags & 7))?.min(1 << 30);
    let mut plain = Vec::new();
    let read = match flags & 8 {
        0 => flate2::bufread::ZlibDecoder::new(bytes.0).take(length).read_to_end(&mut plain),
        _ => flate2::bufread::DeflateDecoder::new(bytes.0).take(length).read_to_end(&mut plain),
    };
    read.ok().filter(|&read| read as u64 == length).map(|_| plain).ok_or(Malformed)
}

/// The end of an XA transaction's first phase: its id, and whether it commits right away.
pub fn xa_prepare(mut body: Reader<'_>) -> Result<(Xid, bool)> {
    let (one_phase, format, gtrid, bqual) = (body.u8()?, body.u32()? as i32, body.u32()?, body.u32()?);
    let xid = Xid { format, gtrid: body.take(gtrid as usize)?.to_vec(), bqual: body.take(bqual as usize)?.to_vec() };
    Ok((xid, one_phase != 0))
}

/// The events of a transaction that MySQL compressed, inflated one at a time.
pub struct Payload {
    events: Box<dyn Read + Send + Sync>,
}

impl Payload {
    pub fn read(mut body: Reader<'_>) -> Result<Self> {
        const ZSTD: u64 = 0;
        let mut method = ZSTD;
        loop {
            match body.packed()? {
                0 => break,
                2 => method = Reader(body.packed_bytes()?).packed()?,
                _ => drop(body.packed_bytes()?),
            }
        }
        let bytes = std::io::Cursor::new(body.0.to_vec());
        match method {
            ZSTD => Ok(Self { events: Box::new(zstd::Decoder::with_buffer(bytes).map_err(|_| Malformed)?) }),
            255 => Ok(Self { events: Box::new(bytes) }),
            _ => Err(Malformed),
        }
    }

    /// Fills `event` with the next one. False when there are no more.
    pub fn next(&mut self, event: &mut Vec<u8>) -> Result<bool> {
        event.clear();
        let mut read =
            |event: &mut Vec<u8>, length| (&mut self.events).take(length).read_to_end(event).map_err(|_| Malformed);
        if read(event, Header::SIZE as u64)? == 0 {
            return Ok(false);
        }
        let size = Header::read(&mut Reader(event))?.size.min(1 << 30);
        read(event, u64::from(size).saturating_sub(Header::SIZE as u64))?;
        if event.len() == size as usize { Ok(true) } else { Err(Malformed) }
    }
}
