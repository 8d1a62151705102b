//! One operator's state.

use std::time::Duration;

use smallvec::SmallVec;

use crate::sorted::Sorted;
use crate::{KEY_GROUPS, read};

/// The name of the entry that says when its key was last touched.
const STAMP: &[u8] = &[];
/// What a changed entry costs beside its bytes.
const OVERHEAD: usize = 80;

/// A key's length, the key, and an entry's name.
type Address = SmallVec<[u8; 64]>;

/// Names of entries must not be empty.
pub struct Keyed {
    pub(crate) groups: Vec<Sorted>,
    pub(crate) unsaved_bytes: usize,
    /// In milliseconds.
    ttl: Option<i64>,
    /// How many key groups have been searched for expired keys, had that begun in 1970.
    swept: Option<i64>,
}

fn locate(key: &[u8], name: &[u8]) -> (usize, Address) {
    let mut address = postcard::to_extend(&key.len(), Address::new()).unwrap_or_default();
    address.extend_from_slice(key);
    address.extend_from_slice(name);
    (crc32fast::hash(key) as usize % KEY_GROUPS, address)
}

impl Keyed {
    pub(crate) fn new(ttl: Option<Duration>) -> Self {
        let ttl = ttl.map(|ttl| i64::try_from(ttl.as_millis()).unwrap_or(i64::MAX));
        Self { groups: (0..KEY_GROUPS).map(|_| Sorted::default()).collect(), unsaved_bytes: 0, ttl, swept: None }
    }

    pub fn get(&self, key: &[u8], name: &[u8]) -> Option<&[u8]> {
        let (group, address) = locate(key, name);
        self.groups[group].get(&address)
    }

    pub fn put(&mut self, key: &[u8], name: &[u8], value: &[u8]) {
        self.set(key, name, Some(value));
    }

    pub fn remove(&mut self, key: &[u8], name: &[u8]) {
        self.set(key, name, None);
    }

    fn set(&mut self, key: &[u8], name: &[u8], value: Option<&[u8]>) {
        let (group, address) = locate(key, name);
        if self.groups[group].set(&address, value) {
            self.unsaved_bytes += OVERHEAD + address.len() + value.map_or(0, <[u8]>::len);
        }
    }

    /// The entries whose names start with `prefix`, each with the rest of its name, and its value.
    pub fn entries<'a>(
        &'a self,
        key: &[u8],
        prefix: &[u8],
        backwards: bool,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let (group, address) = locate(key, prefix);
        let known = address.len();
        self.groups[group].starting_with(&address, backwards).map(move |(address, value)| (&address[known..], value))
    }

    pub fn clear(&mut self, key: &[u8]) {
        let names: Vec<_> = self.entries(key, &[], false).map(|(name, _)| Address::from_slice(name)).collect();
        names.iter().for_each(|name| self.remove(key, name));
    }

    /// Comes before a key is used. It is forgotten if its time is up, and its time starts anew.
    pub fn touch(&mut self, key: &[u8], now: i64) {
        if self.ttl.is_some() {
            if self.get(key, STAMP).is_some_and(|stamp| self.is_up(stamp, now)) {
                self.clear(key);
            }
            self.put(key, STAMP, &now.to_le_bytes());
        }
    }

    fn is_up(&self, stamp: &[u8], now: i64) -> bool {
        let touched = stamp.try_into().map(i64::from_le_bytes).ok();
        touched.zip(self.ttl).is_some_and(|(touched, ttl)| now - touched >= ttl)
    }

    /// Goes through all key groups once in each `ttl`.
    pub(crate) fn expire(&mut self, now: i64) {
        let Some(ttl) = self.ttl else { return };
        let due = now * KEY_GROUPS as i64 / ttl.max(1000);
        for turn in (self.swept.replace(due).unwrap_or(due)..due).take(KEY_GROUPS) {
            let expired = |(mut address, value): (&[u8], &[u8])| {
                let length: usize = read(&mut address).ok()?;
                (address.len() == length && self.is_up(value, now)).then(|| Address::from_slice(address))
            };
            let group = &self.groups[turn as usize % KEY_GROUPS];
            let keys: Vec<_> = group.starting_with(&[], false).filter_map(expired).collect();
            keys.iter().for_each(|key| self.clear(key));
        }
    }
}
