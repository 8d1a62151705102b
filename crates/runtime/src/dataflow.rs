//! The timely dataflow between the source's lanes and the sink's. No other module knows of timely.
//!
//! Worker 0 numbers the events and deals them out to all workers, whose operators may finish them in any order. They
//! come back to worker 0, which hands them on by number. Timestamps are epochs. Timely has no back pressure of its
//! own: the lanes bound what is in here.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, TryRecvError};
use std::sync::{Arc, Mutex};
use std::thread::Thread;

use rowtide_core::lane::Outlet;

use rowtide_core::source::Event;
use rowtide_core::{Error, Result};
use rowtide_operators::Router;

use serde::{Deserialize, Serialize};
use timely::communication::WorkerGuards;
use timely::dataflow::InputHandle;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Input;
use timely::dataflow::operators::generic::operator::Operator;
use timely::worker::Worker;

/// An event on its way, or the error that an operator made of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parcel {
    pub lane: usize,
    pub credit: u32,
    pub event: Result<Event>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Envelope {
    worker: u64,
    /// `None` on a copy that only keeps another worker's operators informed.
    number: Option<u64>,
    parcel: Parcel,
}

/// Takes the parcels in the order in which their events went in. It must not block.
pub type Deliver = Box<dyn FnMut(Parcel) + Send>;

pub struct Dataflow(Option<WorkerGuards<()>>);

/// Dropping the guards waits for the workers, and those for tasks that may be queued behind this one.
impl Drop for Dataflow {
    fn drop(&mut self) {
        if let Some(guards) = self.0.take() {
            std::thread::spawn(move || guards.join());
        }
    }
}

/// Wakes worker 0 for each event, and once more when no further one can come.
struct Inlet {
    sender: Option<mpsc::Sender<Parcel>>,
    worker: Thread,
}

impl Drop for Inlet {
    fn drop(&mut self) {
        self.sender = None;
        self.worker.unpark();
    }
}

impl Dataflow {
    /// It runs until the outlet is dropped and all that went in has been delivered.
    pub fn start(
        workers: usize,
        router: impl Fn() -> Router + Send + Sync + 'static,
        deliver: Deliver,
    ) -> Result<(Self, Outlet)> {
        let (sender, receiver) = mpsc::channel();
        let ends = Mutex::new(Some((receiver, deliver)));
        let config = if workers == 1 { timely::Config::thread() } else { timely::Config::process(workers) };
        let guards = timely::execute(config, move |worker| {
            let ends = (worker.index() == 0).then(|| ends.lock().ok()?.take()).flatten();
            work(worker, router(), ends);
        });
        let guards = guards.map_err(Error::internal)?;
        let inlet = Inlet { sender: Some(sender), worker: guards.guards()[0].thread().clone() };
        let outlet = move |lane, event, credit| {
            // Only a worker that has panicked no longer listens, and `finish` reports that.
            if let Some(sender) = &inlet.sender {
                let _ = sender.send(Parcel { lane, credit, event: Ok(event) });
            }
            inlet.worker.unpark();
        };
        Ok((Self(Some(guards)), Arc::new(outlet)))
    }

    pub async fn finish(mut self) -> Result<()> {
        let Some(guards) = self.0.take() else { return Ok(()) };
        let ended = tokio::task::spawn_blocking(move || guards.join()).await.map_err(Error::internal)?;
        ended.into_iter().try_for_each(|worker| worker.map_err(|_| Error::internal("a worker thread panicked")))
    }
}

fn work(worker: &mut Worker, mut router: Router, ends: Option<(mpsc::Receiver<Parcel>, Deliver)>) {
    let (receiver, mut deliver) = ends.unzip();
    let mut input = InputHandle::new();
    worker.dataflow::<u64, _, _>(|scope| {
        let (mut early, mut next) = (BTreeMap::new(), 0);
        scope
            .input_from(&mut input)
            .container::<Vec<Envelope>>()
            .unary(Exchange::new(|envelope: &Envelope| envelope.worker), "route", |_, _| {
                move |input, output| {
                    input.for_each_stamp(|epoch, envelopes| {
                        let mut session = output.session(&epoch);
                        for Envelope { number, parcel, .. } in envelopes.flat_map(|envelopes| envelopes.drain(..)) {
                            let parcel =
                                Parcel { event: parcel.event.and_then(|event| router.process(event)), ..parcel };
                            number.into_iter().zip([parcel]).for_each(|numbered| session.give(numbered));
                        }
                    });
                }
            })
            .container::<Vec<(u64, Parcel)>>()
            .sink(Exchange::new(|_| 0), "deliver", move |(input, _)| {
                input.for_each_stamp(|_, parcels| early.extend(parcels.flat_map(|parcels| parcels.drain(..))));
                while let Some((parcel, deliver)) =
                    deliver.as_mut().and_then(|deliver| Some((early.remove(&next)?, deliver)))
                {
                    deliver(parcel);
                    next += 1;
                }
            });
    });

    let Some(receiver) = receiver else { return };
    let peers = worker.peers() as u64;
    let mut number = 0;
    loop {
        match receiver.try_recv() {
            Ok(parcel) => {
                let (dealt_to, ends_epoch) = (number % peers, matches!(parcel.event, Ok(Event::Commit(_))));
                if parcel.event.as_ref().is_ok_and(Router::concerns_all) {
                    (0..peers)
                        .filter(|&other| other != dealt_to)
                        .for_each(|worker| input.send(Envelope { worker, number: None, parcel: parcel.clone() }));
                }
                input.send(Envelope { worker: dealt_to, number: Some(number), parcel });
                number += 1;
                if ends_epoch {
                    input.advance_to(input.time() + 1);
                }
            }
            Err(TryRecvError::Empty) => {
                input.flush();
                worker.step_or_park(None);
            }
            Err(TryRecvError::Disconnected) => return,
        }
    }
}
