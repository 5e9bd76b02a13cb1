//! What a reclaimer or a worker has in one process.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, RwLock};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::stalls::Stalls;
use crate::counters::Totals;
use crate::events::{Inbox, Reporter};
use crate::store::client::Client;
use crate::store::connection::Target;
use crate::store::keys::Keys;
use crate::store::receipts::{Receipt, Receipts};
use crate::{Error, Event, Level, Options, Result};

/// How long `close` waits for a move that is under way, so that its events are not lost.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);

/// What never changes, and so is shared with forked children.
#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) options: Options,
    pub(crate) keys: Keys,
    pub(crate) target: Arc<Target>,
}

impl Config {
    pub(crate) fn new(url: Option<&str>, mut options: Options) -> Result<Arc<Self>> {
        options.check()?;
        options.layouts.sort_by_key(|layout| layout.as_str());
        options.layouts.dedup();
        Ok(Arc::new(Self {
            target: Arc::new(Target::new(url, &options)?),
            keys: Keys::new(&options.prefix),
            options,
        }))
    }
}

pub(crate) struct Engine {
    pub(crate) config: Arc<Config>,
    pub(crate) client: Client,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) totals: Totals,
    /// Ends the background work.
    pub(crate) stopping: CancellationToken,
    /// No event will follow those in the inbox.
    pub(super) closed: CancellationToken,
    /// Held by each batch from its move until its events are out.
    pub(super) moving: RwLock<()>,
    /// Rung when this process has killed a job in the background.
    pub(super) killed: Notify,
    /// Shared by each death notice that `next_event` is taking or has handed out.
    pub(super) taken_elsewhere: Arc<RwLock<()>>,
    pub(super) stalls: Stalls,
    pub(super) notice_trouble: Mutex<Trouble>,
    pub(super) sweeping: AtomicBool,
    receipts: Receipts,
}

impl Engine {
    pub(crate) fn new(config: &Arc<Config>) -> Arc<Self> {
        Arc::new(Self {
            client: Client::new(config.target.clone(), &config.keys),
            config: config.clone(),
            inbox: Arc::default(),
            totals: Totals::default(),
            stopping: CancellationToken::new(),
            closed: CancellationToken::new(),
            moving: RwLock::new(()),
            killed: Notify::new(),
            taken_elsewhere: Arc::default(),
            stalls: Stalls::default(),
            notice_trouble: Mutex::new(Trouble::new("reading death notices")),
            sweeping: AtomicBool::new(false),
            receipts: Receipts::default(),
        })
    }

    pub(crate) fn options(&self) -> &Options {
        &self.config.options
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.config.keys
    }

    pub(crate) fn receipt(&self) -> Receipt<'_> {
        self.receipts.open(self.keys())
    }

    /// Ends a call: passes on what the connection has to warn of, and counts a failure.
    pub(crate) async fn conclude<T>(&self, result: Result<T>, reporter: &Reporter) -> Result<T> {
        let warnings = self.client.store.take_warnings().into_iter();
        reporter
            .emit(
                warnings
                    .map(|warning| Event::log(Level::Warning, warning))
                    .collect(),
            )
            .await;
        self.counted(result)
    }

    pub(crate) fn counted<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.totals.errors.add(1))
    }

    pub(crate) async fn close(&self) {
        self.stopping.cancel();
        let _ = timeout(CLOSE_PATIENCE, self.moving.write()).await;
        self.client.close();
        self.stop();
    }

    /// Ends the background work without waiting for it.
    pub(crate) fn stop(&self) {
        self.stopping.cancel();
        self.closed.cancel();
    }
}

/// True for exactly one caller.
pub(crate) fn first_time(flag: &AtomicBool) -> bool {
    !flag.load(Ordering::Relaxed) && !flag.swap(true, Ordering::Relaxed)
}

/// Logs a background loop's failure once, and its end, instead of a line for each round.
pub(crate) struct Trouble {
    work: &'static str,
    last: Option<Error>,
}

impl Trouble {
    pub(crate) fn new(work: &'static str) -> Self {
        Self { work, last: None }
    }

    pub(crate) fn note<T>(&mut self, engine: &Engine, result: Result<T>) -> Option<T> {
        if engine.stopping.is_cancelled() {
            return None;
        }
        for warning in engine.client.store.take_warnings() {
            engine.inbox.log(Level::Warning, warning);
        }
        match engine.counted(result) {
            Ok(value) => {
                if self.last.take().is_some() {
                    engine
                        .inbox
                        .log(Level::Info, format!("{} works again", self.work));
                }
                Some(value)
            }
            Err(error) => {
                if self.last.as_ref().map(Error::kind) != Some(error.kind()) {
                    let message = format!("{} failed and will be tried again: {error}", self.work);
                    engine.inbox.log(Level::Warning, message);
                }
                self.last = Some(error);
                None
            }
        }
    }
}
