//! What a worker has in one process, from its start to its close.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{Notify, OnceCell, RwLock};
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Queues;
use super::gate::Gate;
use super::ledger::Ledger;
use super::presence::Presence;
use super::wakeups::Wakeups;
use crate::orphan::engine::{Config, Engine, first_time};
use crate::orphan::route::Route;
use crate::process::lock;
use crate::store::keys::nonce;
use crate::{Result, runtime};

/// What never changes, and so is shared with forked children.
#[derive(Debug)]
pub(super) struct Settings {
    pub(super) config: Arc<Config>,
    pub(super) queues: Queues,
    pub(super) lease_ms: u64,
    pub(super) crash_ms: u64,
    pub(super) confirm: Duration,
}

/// One registration. A worker that is declared dead goes on under a new one.
#[derive(Debug)]
pub(super) struct Identity {
    pub(super) id: String,
    pub(super) record: Bytes,
    pub(super) lanes: Vec<Arc<Lane>>,
}

/// The keys of one queue under one identity.
#[derive(Debug)]
pub(super) struct Lane {
    pub(super) route: Route,
    pub(super) set_aside: Bytes,
}

pub(super) struct State {
    pub(super) settings: Arc<Settings>,
    pub(super) engine: Arc<Engine>,
    /// Names this worker at the gate and in its channel, through all its identities.
    pub(super) nonce: String,
    pub(super) identity: Mutex<Option<Arc<Identity>>>,
    pub(super) registering: tokio::sync::Mutex<()>,
    pub(super) presence: Presence,
    pub(super) wakeups: Arc<Wakeups>,
    pub(super) ledger: Ledger,
    /// Shared by each claim in flight. While it is held whole, the lists gain nothing.
    pub(super) claiming: RwLock<()>,
    /// Acks, fails and releases that are not settled yet.
    pub(super) finishing: TaskTracker,
    /// No claim or finish starts after this.
    pub(super) closing: CancellationToken,
    started: AtomicBool,
    closed: OnceCell<()>,
}

/// Shared by a worker's handle and its jobs. When the last is dropped without a `close`, the beats
/// stop as in a crash: no destructor does I/O, and a job that brought its host down is counted.
pub(super) struct Lifeline(pub(super) Arc<State>);

impl Drop for Lifeline {
    fn drop(&mut self) {
        self.cut();
    }
}

impl Lifeline {
    pub(super) fn cut(&self) {
        self.0.closing.cancel();
        self.0.leave_gate();
        self.0.engine.stop();
    }
}

impl State {
    pub(super) fn new(settings: &Arc<Settings>) -> Arc<Self> {
        let (engine, wakeups, nonce) = (Engine::new(&settings.config), Arc::default(), nonce());
        let channel = (settings.crash_ms > 0).then(|| engine.keys().presence_channel(&nonce));
        Arc::new(Self {
            settings: settings.clone(),
            presence: Presence::new(&engine, channel, &wakeups),
            engine,
            nonce,
            identity: Mutex::new(None),
            registering: tokio::sync::Mutex::new(()),
            wakeups,
            ledger: Ledger::default(),
            claiming: RwLock::new(()),
            finishing: TaskTracker::new(),
            closing: CancellationToken::new(),
            started: AtomicBool::new(false),
            closed: OnceCell::new(),
        })
    }

    /// Starts the background work, once.
    pub(super) fn start(self: &Arc<Self>) -> Result<()> {
        if !first_time(&self.started) {
            return Ok(());
        }
        let (state, overdue) = (self.clone(), Arc::new(Notify::new()));
        let rounds = self.engine.start_rounds(overdue.clone());
        rounds.inspect_err(|_| self.started.store(false, Ordering::Relaxed))?;
        let membership = Gate::of_this_process().join();
        runtime::spawn(async move {
            let _membership = membership;
            let work = async {
                tokio::join!(
                    state.beat(&overdue),
                    state.presence.maintain(),
                    state.reconcile()
                )
            };
            state.engine.stopping.run_until_cancelled(work).await;
            state.presence.disconnect();
        })
    }

    pub(super) fn current_identity(&self) -> Option<Arc<Identity>> {
        lock(&self.identity).clone()
    }

    /// Neither this worker nor its jobs hold up the process's other workers any more.
    fn leave_gate(&self) {
        Gate::of_this_process().withdraw(&self.nonce);
        self.ledger.clear();
    }

    /// Only the first caller hears of a failure; the others wait for it to end.
    pub(super) async fn close(&self) -> Result<()> {
        let mut result = Ok(());
        self.closed
            .get_or_init(|| async { result = self.leave().await })
            .await;
        result
    }

    /// The beats go on to the end, so that a slow close is not taken for a crash.
    async fn leave(&self) -> Result<()> {
        self.finishing.close();
        let in_flight = async {
            let quiet = (self.claiming.write().await, self.registering.lock().await);
            self.finishing.wait().await;
            quiet
        };
        let _quiet = timeout_at(self.engine.client.deadline(), in_flight).await;
        let result = match self.current_identity() {
            Some(identity) => {
                self.engine
                    .retire(&identity.id, &self.settings.queues.names, true)
                    .await
            }
            None => Ok(()),
        };
        self.leave_gate();
        self.presence.disconnect();
        self.engine.close().await;
        self.engine.counted(result)
    }
}
