//! Whether Redis has been within reach. Whatever kept this process out may have kept workers out.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::process::lock;

#[derive(Default)]
pub(super) struct Contact(Mutex<State>);

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    NeverLost,
    Lost,
    BackSince(Instant),
}

impl Contact {
    pub fn lose(&self) {
        *lock(&self.0) = State::Lost;
    }

    pub fn confirm(&self) {
        let mut state = lock(&self.0);
        if matches!(*state, State::Lost) {
            *state = State::BackSince(Instant::now());
        }
    }

    pub fn steady_for(&self) -> Option<Duration> {
        match *lock(&self.0) {
            State::NeverLost => None,
            State::Lost => Some(Duration::ZERO),
            State::BackSince(then) => Some(then.elapsed()),
        }
    }
}
