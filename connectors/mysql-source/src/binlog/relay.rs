//! One binlog connection for all flows of a job that read one server.
//!
//! While there is none, a flow that is ready waits for the others: at launch, and after a fault that ended them all.
//! The log is then asked for from the earliest of their places, a [`Pump`] passes it on, and each flow passes over what
//! it has had. A flow that comes while the pump is running has missed events. It reads on a connection of its own until
//! it is no longer behind the pump.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use rowtide_core::Result;
use tokio::sync::{Mutex, oneshot, watch};
use tokio::time::Instant;

use super::cursor::{Cursor, Mark};
use super::dump::{Dump, Request};
use super::pump::{Pump, Tap};
use crate::config::any_server_id;

/// How long after the last flow that came the others are waited for. One that fails tries again within 5 seconds.
const PATIENCE: Duration = Duration::from_secs(10);

/// Given to each of the sources that are to share a connection.
#[derive(Clone, Default)]
pub struct Relay(Arc<Meeting>);

#[derive(Default)]
struct Meeting {
    state: watch::Sender<State>,
    /// Held by the flow that waits for the others, and then connects.
    lead: Mutex<()>,
}

#[derive(Default)]
struct State {
    seats: Vec<Presence>,
    last_arrival: Option<Instant>,
    pump: Weak<Pump>,
}

enum Presence {
    Awaited,
    /// It is sure to come or fail, and is waited for however long that takes.
    Preparing,
    Waiting(Box<Request>, oneshot::Sender<Result<Option<Boarded>>>),
    /// It has ended, has a connection of its own, or did not come the last time.
    Excused,
}

/// A flow's share in a connection that has just been opened.
pub struct Boarded {
    pub tap: Tap,
    pub cursor: Cursor,
    /// What the server was asked for.
    pub request: Request,
}

/// One source's place in a relay.
#[derive(Clone)]
pub struct Seat {
    meeting: Arc<Meeting>,
    index: usize,
}

/// A seat for as long as one attempt lasts.
pub struct Ticket {
    pub seat: Seat,
    /// No attempt follows.
    pub is_last: bool,
}

impl Relay {
    pub(crate) fn seat(&self) -> Seat {
        let mut index = 0;
        self.0.state.send_modify(|state| {
            index = state.seats.len();
            state.seats.push(Presence::Awaited);
        });
        Seat { meeting: self.0.clone(), index }
    }
}

impl Seat {
    pub fn ticket(&self) -> Ticket {
        self.set(Presence::Preparing);
        Ticket { seat: self.clone(), is_last: false }
    }

    fn set(&self, presence: Presence) {
        self.meeting.state.send_modify(|state| {
            if matches!(presence, Presence::Waiting(..)) {
                state.last_arrival = Some(Instant::now());
            }
            state.seats[self.index] = presence;
        });
    }

    fn pump(&self) -> Option<Arc<Pump>> {
        self.meeting.state.borrow().pump.upgrade().filter(|pump| !pump.has_failed())
    }

    /// Says that the flow reads on a connection of its own.
    pub(super) fn stay_apart(&self) {
        self.set(Presence::Excused);
    }

    /// See [`Pump::join`].
    pub(super) fn join(&self, server: &str, mark: Mark) -> Option<(Tap, Cursor)> {
        self.pump()?.join(server, mark).inspect(|_| self.set(Presence::Awaited))
    }

    /// `None` if the shared connection cannot serve the request.
    pub(super) async fn board(&self, request: Request, spill_folder: &Path) -> Result<Option<Boarded>> {
        let (reply, mut answer) = oneshot::channel();
        self.set(Presence::Waiting(Box::new(request), reply));
        let _lead = self.meeting.lead.lock().await;
        let is_waiting = matches!(self.meeting.state.borrow().seats[self.index], Presence::Waiting(..));
        if is_waiting && self.pump().is_none() {
            self.await_others().await;
            self.connect(spill_folder).await;
        }
        answer.try_recv().unwrap_or(Ok(None))
    }

    async fn await_others(&self) {
        let mut changes = self.meeting.state.subscribe();
        loop {
            let (deadline, is_preparing, is_awaited) = {
                let State { seats, last_arrival, .. } = &*changes.borrow_and_update();
                (
                    last_arrival.unwrap_or_else(Instant::now) + PATIENCE,
                    seats.iter().any(|seat| matches!(seat, Presence::Preparing)),
                    seats.iter().any(|seat| matches!(seat, Presence::Awaited)),
                )
            };
            if !is_preparing && (!is_awaited || Instant::now() >= deadline) {
                return;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = tokio::time::sleep_until(deadline), if !is_preparing => {}
            }
        }
    }

    /// Answers all that are waiting.
    async fn connect(&self, spill_folder: &Path) {
        let mut waiting = Vec::new();
        self.meeting.state.send_modify(|state| {
            for seat in &mut state.seats {
                *seat = match std::mem::replace(seat, Presence::Excused) {
                    Presence::Waiting(request, reply) => {
                        waiting.push((request, reply));
                        Presence::Awaited
                    }
                    Presence::Preparing => Presence::Preparing,
                    Presence::Awaited | Presence::Excused => Presence::Excused,
                };
            }
        });
        // Places in two servers' histories need not be in any order.
        let requests = || waiting.iter().map(|(request, _)| &**request);
        let earliest = requests().max_by_key(|request| requests().filter(|other| request.serves(other)).count());
        let Some(request) = earliest.cloned() else { return };
        let server_id = requests().find_map(|request| request.server.config.server_id).unwrap_or_else(any_server_id);
        waiting.retain(|(other, _)| request.serves(other));

        let open = async { Ok((request.server.end().await?, Dump::open(request.clone(), Some(server_id)).await?)) };
        match open.await {
            Ok((whole_from, dump)) => {
                let cursor = dump.cursor();
                let (pump, taps) = Pump::start(dump, whole_from, waiting.len(), spill_folder.into());
                self.meeting.state.send_modify(|state| state.pump = Arc::downgrade(&pump));
                for ((_, reply), tap) in waiting.into_iter().zip(taps) {
                    drop(reply.send(Ok(Some(Boarded { tap, cursor: cursor.clone(), request: request.clone() }))));
                }
            }
            Err(error) => waiting.into_iter().for_each(|(_, reply)| drop(reply.send(Err(Clone::clone(&error))))),
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.seat.set(if self.is_last { Presence::Excused } else { Presence::Awaited });
    }
}
