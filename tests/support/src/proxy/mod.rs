//! A TCP proxy that makes network faults on demand.

mod session;
mod trap;

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use session::Session;
pub use trap::{Fault, Trap};

use crate::Port;

/// Listens on a free loopback port and passes bytes to and from another.
pub struct Proxy {
    port: Port,
    upstream: u16,
    shared: Arc<Shared>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    refusing: bool,
    silent: bool,
    dropped: bool,
    latency: Duration,
    accepted: usize,
    sessions: Vec<Weak<Session>>,
    armed: Vec<Trap>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    /// Also returns once the proxy is dropped.
    fn wait_while(&self, blocked: impl Fn(&State) -> bool) {
        drop(
            self.changed
                .wait_while(self.state(), |state| !state.dropped && blocked(state)),
        );
    }
}

impl Proxy {
    /// Starts one before the server on this port of 127.0.0.1.
    pub fn start(upstream: u16) -> Self {
        let proxy = Self {
            port: Port::reserve(),
            upstream,
            shared: Arc::default(),
            acceptor: Mutex::default(),
        };
        proxy.accept();
        proxy
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The URL that leads through it.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// How many connections it has accepted so far.
    pub fn accepted(&self) -> usize {
        self.shared.state().accepted
    }

    /// Closes every connection, at both ends.
    pub fn cut(&self) {
        self.shared.change(|state| {
            let sessions = state
                .sessions
                .drain(..)
                .filter_map(|session| session.upgrade());
            sessions.for_each(|session| session.cut());
        });
    }

    /// Stops listening. Open connections go on: follow it with `cut` for an outage.
    pub fn refuse(&self) {
        if let Some(acceptor) = self.acceptor.lock().unwrap().take() {
            self.shared.state().refusing = true;
            let _wake = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port()));
            acceptor.join().unwrap();
        }
    }

    /// Listens again.
    pub fn accept(&self) {
        self.acceptor.lock().unwrap().get_or_insert_with(|| {
            // A child that is being spawned can hold the old listener for a moment.
            let listener = crate::wait_for("the proxy's port is free", || {
                TcpListener::bind((Ipv4Addr::LOCALHOST, self.port())).ok()
            });
            let (shared, upstream) = (self.shared.clone(), self.upstream);
            shared.state().refusing = false;
            thread::spawn(move || {
                let clients = listener.incoming().take_while(|_| !shared.state().refusing);
                clients
                    .flatten()
                    .for_each(|client| Session::start(client, upstream, &shared));
            })
        });
    }

    /// Passes nothing on, not even a close, on old connections and new.
    pub fn silence(&self) {
        self.shared.change(|state| state.silent = true);
    }

    /// Ends the silence, and delivers what waited.
    pub fn resume(&self) {
        self.shared.change(|state| state.silent = false);
    }

    /// Adds this much to every round trip.
    pub fn set_latency(&self, latency: Duration) {
        self.shared.change(|state| state.latency = latency);
    }

    /// Makes `fault` hit the next request that contains `bytes`, once. It cannot see into TLS.
    /// A script's first `EVALSHA` only gets NOSCRIPT, so run the script once beforehand.
    pub fn trap(&self, fault: Fault, bytes: impl AsRef<[u8]>) -> Trap {
        let trap = Trap::new(fault, bytes.as_ref(), &self.shared);
        self.shared.state().armed.push(trap.clone());
        trap
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
        self.cut();
        self.shared.change(|state| {
            state.dropped = true;
            state.armed.clear();
        });
    }
}
