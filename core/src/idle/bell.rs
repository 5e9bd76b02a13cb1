//! A signal that a thread can block on, or that wakes a host which must not block.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Waker;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::process::{Local, lock};

#[derive(Debug)]
pub(super) struct Bell {
    maker: ThreadId,
    state: Mutex<State>,
    rung: Condvar,
}

#[derive(Debug, Default)]
struct State {
    rings: u64,
    wakers: Vec<Waker>,
}

impl Bell {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            maker: thread::current().id(),
            state: Mutex::default(),
            rung: Condvar::new(),
        })
    }

    pub fn rings(&self) -> u64 {
        lock(&self.state).rings
    }

    pub fn ring(&self) {
        let wakers = {
            let mut state = lock(&self.state);
            state.rings += 1;
            std::mem::take(&mut state.wakers)
        };
        self.rung.notify_all();
        wakers.into_iter().for_each(Waker::wake);
    }

    /// A wait that ends once this has rung more than `rings` times, or at `until`.
    pub fn wait_after(self: &Arc<Self>, rings: u64, until: Option<Instant>) -> Wait {
        let bell = Local::new(Arc::clone(self));
        Wait { bell, rings, until }
    }
}

/// A reason to ask again later. It keeps no table alive, and in a forked child it is over.
#[derive(Debug)]
pub struct Wait {
    bell: Local<Arc<Bell>>,
    rings: u64,
    until: Option<Instant>,
}

impl Wait {
    /// Blocks for `at_most`. True if the wait is over.
    pub fn wait(&self, at_most: Duration) -> bool {
        let Some(bell) = self.bell.get() else {
            return true;
        };
        let timeout = self.time_left().map_or(at_most, |left| left.min(at_most));
        let silent = |state: &mut State| state.rings == self.rings;
        let waited = bell
            .rung
            .wait_timeout_while(lock(&bell.state), timeout, silent);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.rings != self.rings || self.time_left() == Some(Duration::ZERO)
    }

    /// Wakes `waker` once, on the thread that ends the wait, or at once if that has happened.
    /// It is not woken when [`time_left`](Self::time_left) runs out.
    pub fn wake(&self, waker: Waker) {
        if let Some(bell) = self.bell.get() {
            let mut state = lock(&bell.state);
            if state.rings == self.rings {
                if !state
                    .wakers
                    .last()
                    .is_some_and(|last| last.will_wake(&waker))
                {
                    state.wakers.push(waker);
                }
                return;
            }
        }
        waker.wake();
    }

    /// The longest that a ticker's sleep still lasts. A wait for an open has no limit.
    pub fn time_left(&self) -> Option<Duration> {
        let until = self.until?;
        Some(until.saturating_duration_since(Instant::now()))
    }

    /// Whether this thread began the open that is awaited. In a host that opens on the calling
    /// thread, the opener has then asked for its own key, and would wait for ever.
    pub fn is_for_this_thread(&self) -> bool {
        let here = |bell: &Arc<Bell>| bell.maker == thread::current().id();
        self.until.is_none() && self.bell.get().is_some_and(here)
    }
}
