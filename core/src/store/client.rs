//! Sends requests, and decides what may be sent again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use redis::{Cmd, FromRedisValue, Value};
use tokio::time::{Instant, sleep};

use super::connection::{Failure, Store, Target};
use super::keys::Keys;
use super::receipts::Receipt;
use super::request::{Attempt, Request};
use crate::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Client {
    pub(crate) store: Store,
    absent_key: Bytes,
    closed: AtomicBool,
    in_flight: AtomicUsize,
}

/// A request under way. One that outlives `close` connects again, so the last of them hangs up.
struct InFlight<'a>(&'a Client);

impl<'a> InFlight<'a> {
    fn begin(client: &'a Client) -> Self {
        client.in_flight.fetch_add(1, Ordering::SeqCst);
        Self(client)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let was_last = self.0.in_flight.fetch_sub(1, Ordering::SeqCst) == 1;
        if was_last && self.0.closed.load(Ordering::SeqCst) {
            self.0.store.disconnect();
        }
    }
}

enum Sending<'a, 'r> {
    Command(&'a Cmd),
    /// Running it twice does no harm.
    Repeatable(&'a Request),
    /// Its receipt answers for a request whose reply was lost.
    Settled(&'a Request, &'a mut Receipt<'r>),
    /// A lost reply is the caller's to deal with.
    Unrepeatable(&'a Request),
}

impl Client {
    pub(crate) fn new(target: Arc<Target>, keys: &Keys) -> Self {
        Self {
            store: Store::new(target),
            absent_key: keys.absent.clone(),
            closed: AtomicBool::new(false),
            in_flight: AtomicUsize::new(0),
        }
    }

    /// Hangs up. What must still be settled or confirmed can be, but keeps no connection open.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::SeqCst);
        self.store.disconnect();
    }

    pub(crate) fn deadline(&self) -> Instant {
        Instant::now() + self.store.timeout()
    }

    /// Sends a command that can be repeated.
    pub(crate) async fn command<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.send(Sending::Command(command), self.deadline()).await
    }

    /// Runs a script that can be repeated.
    pub(crate) async fn run<T: FromRedisValue>(&self, request: &Request) -> Result<T> {
        self.run_by(request, self.deadline()).await
    }

    pub(crate) async fn run_by<T: FromRedisValue>(
        &self,
        request: &Request,
        deadline: Instant,
    ) -> Result<T> {
        self.send(Sending::Repeatable(request), deadline).await
    }

    /// Runs a script that opens a receipt. It takes effect at most once for that receipt.
    pub(crate) async fn run_once<T: FromRedisValue>(
        &self,
        request: &Request,
        receipt: &mut Receipt<'_>,
    ) -> Result<T> {
        self.send(Sending::Settled(request, receipt), self.deadline())
            .await
    }

    /// Runs a script that is never sent again once it may have run.
    pub(crate) async fn run_unsettled<T: FromRedisValue>(&self, request: &Request) -> Result<T> {
        self.send(Sending::Unrepeatable(request), self.deadline())
            .await
    }

    async fn send<T: FromRedisValue>(
        &self,
        mut sending: Sending<'_, '_>,
        mut deadline: Instant,
    ) -> Result<T> {
        let _in_flight = InFlight::begin(self);
        let (mut pause, mut with_source) = (FIRST_PAUSE, false);
        let error = loop {
            let error = match self.attempt(&mut sending, with_source, deadline).await {
                Ok(reply) => return decode(reply),
                Err(Failure::NoScript) if !with_source => {
                    with_source = true;
                    continue;
                }
                Err(failure @ Failure::NoScript) => break failure.into(),
                // Only a script that has read its receipt gets as far as checking types.
                Err(Failure::Refused(error)) if error.kind() == ErrorKind::WrongType => {
                    return Err(tidy(&error));
                }
                Err(Failure::Refused(error)) => break tidy(&error),
                Err(Failure::NotRun(error)) => error,
                Err(Failure::Lost(error)) => {
                    match &mut sending {
                        Sending::Unrepeatable(_) => return Err(unknown(&error)),
                        Sending::Settled(_, receipt) if !receipt.in_doubt => {
                            receipt.in_doubt = true;
                            deadline = self.deadline();
                        }
                        _ => {}
                    }
                    error
                }
            };
            // An attempt with no time left would only hide the cause behind a timeout.
            if Instant::now() + pause * 2 >= deadline {
                break error;
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        };
        Err(match sending {
            Sending::Settled(_, receipt) if receipt.in_doubt => unknown(&error),
            _ => error,
        })
    }

    async fn attempt(
        &self,
        sending: &mut Sending<'_, '_>,
        with_source: bool,
        deadline: Instant,
    ) -> Result<Value, Failure> {
        let link = self.store.link(deadline).await?;
        let (request, receipt) = match sending {
            Sending::Command(command) => return link.query(command, deadline).await,
            Sending::Repeatable(request) | Sending::Unrepeatable(request) => (request, None),
            Sending::Settled(request, receipt) => (request, Some(receipt.next_request())),
        };
        let attempt = Attempt {
            with_source,
            absent_key: &self.absent_key,
            steady_for: link.steady_for(),
            receipt,
        };
        link.query(&request.command(&attempt), deadline).await
    }
}

pub(crate) fn decode<T: FromRedisValue>(reply: Value) -> Result<T> {
    // The library's message would quote the reply, which may hold a job's arguments.
    T::from_redis_value(reply)
        .map_err(|_| Error::new(ErrorKind::Redis, "Redis's reply has an unexpected form"))
}

pub(crate) fn unknown(cause: &Error) -> Error {
    Error::new(
        ErrorKind::OutcomeUnknown,
        format!("outcome unknown: {cause}"),
    )
}

/// Cuts off the digest and line number that Redis adds to a script's error.
fn tidy(error: &Error) -> Error {
    let message = error.to_string();
    match message.rsplit_once(" script: ") {
        Some((cause, place))
            if error.kind() == ErrorKind::WrongType && place.contains("@user_script") =>
        {
            Error::new(error.kind(), cause)
        }
        _ => error.clone(),
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotRun(error) | Failure::Lost(error) | Failure::Refused(error) => error,
            Failure::NoScript => Self::new(ErrorKind::Redis, "Redis did not run the script"),
        }
    }
}
