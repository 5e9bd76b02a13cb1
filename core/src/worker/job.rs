//! A claimed job, and the three ways to end it.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;

use super::gate::Pass;
use super::state::{Lane, Lifeline, State};
use crate::events::Reporter;
use crate::process::lock;
use crate::store::client::unknown;
use crate::store::receipts::Receipt;
use crate::store::request::Request;
use crate::store::scripts;
use crate::{Call, Error, ErrorKind, Local, Result, Verdict};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// A job in a worker's private list. It is held while this exists; dropped before it is ended, it
/// is recovered after `confirm_ms`, counted.
///
/// `ack`, `fail` and `release` give false if the job had been ended already, or taken from a
/// worker that was declared dead. One that fails is kept, and tried again until the worker is
/// closed; it takes effect at most once.
pub struct Job {
    payload: Bytes,
    queue: String,
    hold: Local<Mutex<Option<Hold>>>,
}

struct Hold {
    worker: Arc<Lifeline>,
    lane: Arc<Lane>,
    number: u64,
    alone: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Ending {
    Ack { alone: bool },
    Fail,
    Release,
}

impl Job {
    pub(super) fn new(worker: &Arc<Lifeline>, lane: Arc<Lane>, payload: Bytes, pass: Pass) -> Self {
        let (queue, alone) = (lane.route.queue.clone(), pass.is_alone());
        let number = worker.0.ledger.add(lane.clone(), payload.clone(), pass);
        let hold = Hold {
            worker: worker.clone(),
            lane,
            number,
            alone,
        };
        Self {
            payload,
            queue,
            hold: Local::new(Mutex::new(Some(hold))),
        }
    }

    /// The job as it was enqueued.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The payload, without a copy.
    #[doc(hidden)]
    pub fn shared_payload(&self) -> Bytes {
        self.payload.clone()
    }

    /// The bare name of its queue.
    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// The job is done: removes it, and clears its count.
    pub fn ack(&self) -> Call<bool> {
        self.end(|hold| Ending::Ack { alone: hold.alone })
    }

    /// A counted recovery, made at once: back to its queue, or past `threshold` to the dead set.
    pub fn fail(&self) -> Call<bool> {
        self.end(|_| Ending::Fail)
    }

    /// Puts the job back at the front of its queue, uncounted.
    pub fn release(&self) -> Call<bool> {
        self.end(|_| Ending::Release)
    }

    fn end(&self, ending: fn(&Hold) -> Ending) -> Call<bool> {
        let Some(hold) = self.hold.get() else {
            let message = "the job belongs to the parent process, and only that can end it";
            return Call::ready(Err(Error::new(ErrorKind::Forked, message)));
        };
        let mut hold = lock(hold);
        let Some(state) = hold.as_ref().map(|hold| hold.worker.0.clone()) else {
            return Call::ready(Ok(false));
        };
        // Taken before the check, so that `close` either waits for this or is seen by it.
        let finishing = state.finishing.token();
        let Some(hold) = hold.take_if(|_| state.check_open().is_ok()) else {
            return Call::ready(Err(Error::closed("worker")));
        };

        let (ending, payload) = (ending(&hold), self.payload.clone());
        let (call, reply, reporter) = match ending {
            Ending::Fail => Call::reporting(&state.engine.inbox),
            _ => {
                let (call, reply) = Call::pending();
                (call, reply, Reporter::background(&state.engine.inbox))
            }
        };
        call.driven_by(async move {
            let engine = &state.engine;
            let mut receipt = engine.receipt();
            let result = state
                .end(ending, &hold.lane, &payload, &mut receipt, &reporter)
                .await;
            state.ledger.stop(hold.number, false);
            let mut settled = engine.counted(result);
            if let Err(error) = &settled {
                drop(reporter);
                reply.send(Err(kept(error)));
                settled = state
                    .settle(ending, &hold.lane, &payload, &mut receipt, |_| true)
                    .await;
                return state.ended(hold.number, ending, &settled);
            }
            state.ended(hold.number, ending, &settled);
            drop((finishing, receipt));
            if matches!(settled, Ok(Ended::Killed)) {
                engine.deliver_deaths(&reporter).await;
            }
            reply.send(settled.map(|ended| ended != Ended::Gone));
        })
    }
}

/// The request will be sent again, so even one that certainly did not run may yet.
fn kept(error: &Error) -> Error {
    let error = match error.kind() {
        ErrorKind::Unavailable => unknown(error),
        _ => error.clone(),
    };
    Error::new(
        error.kind(),
        format!("{error}; the worker keeps the job and tries again"),
    )
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ended {
    Done,
    Killed,
    Gone,
}

impl State {
    async fn end(
        &self,
        ending: Ending,
        lane: &Lane,
        payload: &Bytes,
        receipt: &mut Receipt<'_>,
        reporter: &Reporter,
    ) -> Result<Ended> {
        let (engine, route) = (&self.engine, &lane.route);
        let request = match ending {
            Ending::Fail => {
                let outcome = engine
                    .move_one(route, payload.clone(), receipt, reporter)
                    .await?;
                return Ok(match outcome.verdict {
                    Verdict::Requeued => Ended::Done,
                    Verdict::Killed => Ended::Killed,
                    Verdict::Gone => Ended::Gone,
                });
            }
            Ending::Ack { alone } => Request::new(&scripts::ACK)
                .key(&route.list)
                .keys(route.count(engine.keys(), payload.clone()).counter)
                .keys(alone.then(|| engine.keys().last_runs.clone())),
            Ending::Release => Request::new(&scripts::RELEASE)
                .key(&route.list)
                .key(&route.public),
        };
        let found = engine
            .client
            .run_once(&request.bytes([payload.clone()]), receipt)
            .await?;
        Ok(if found { Ended::Done } else { Ended::Gone })
    }

    /// Tries until it is settled, the worker stops, or an error is not `worth_retrying`.
    pub(super) async fn settle(
        &self,
        ending: Ending,
        lane: &Lane,
        payload: &Bytes,
        receipt: &mut Receipt<'_>,
        worth_retrying: fn(&Error) -> bool,
    ) -> Result<Ended> {
        let reporter = Reporter::background(&self.engine.inbox);
        loop {
            let result = self.end(ending, lane, payload, receipt, &reporter).await;
            if !result.as_ref().is_err_and(worth_retrying) || !self.engine.rest(RETRY_PAUSE).await {
                return result;
            }
        }
    }

    fn ended(&self, number: u64, ending: Ending, result: &Result<Ended>) {
        self.ledger.remove(number);
        let totals = &self.engine.totals;
        let total = match ending {
            Ending::Ack { .. } => &totals.acked,
            Ending::Fail => &totals.failed,
            Ending::Release => &totals.released,
        };
        total.add(matches!(result, Ok(Ended::Done | Ended::Killed)).into());
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.worker.0.ledger.stop(self.number, true);
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("queue", &self.queue)
            .field("bytes", &self.payload.len())
            .finish()
    }
}
