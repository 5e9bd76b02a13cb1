//! Wakers that send a message to a process.

use std::sync::{Arc, Mutex};
use std::task::Wake;

use rustler::env::SavedTerm;
use rustler::{LocalPid, OwnedEnv, Term};

use crate::{atoms, lock};

/// Sends `{tag, :wake}` once, and only after [`set`](Self::set) has returned true. So a process
/// that receives exactly then is never left with a stray message.
#[derive(Default)]
pub struct Alarm(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Unset,
    Set(LocalPid, OwnedEnv, SavedTerm),
    Rung,
}

impl Alarm {
    /// False if it has rung already, and the calling process must not wait.
    pub fn set(&self, tag: Term<'_>) -> bool {
        let owned = OwnedEnv::new();
        let saved = owned.save(tag);
        let mut state = lock(&self.0);
        let is_unset = matches!(*state, State::Unset);
        if is_unset {
            *state = State::Set(tag.get_env().pid(), owned, saved);
        }
        is_unset
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let state = std::mem::replace(&mut *lock(&self.0), State::Rung);
        if let State::Set(pid, mut owned, tag) = state {
            off_scheduler(move || {
                let _ = owned.send_and_clear(&pid, |env| (tag.load(env), atoms::wake()));
            });
        }
    }
}

/// Sends `:wake` each time.
pub struct Nudge(pub LocalPid);

impl Wake for Nudge {
    fn wake(self: Arc<Self>) {
        off_scheduler(move || {
            let _ = OwnedEnv::new().send_and_clear(&self.0, |_| atoms::wake());
        });
    }
}

/// A scheduler can only send from its NIF's environment, which a waker does not have.
fn off_scheduler(send: impl FnOnce() + Send + 'static) {
    if rustler::thread::is_scheduler_thread() {
        // It cannot fail: whatever has wakers started the core's thread when it was made.
        let _ = reapkit::spawn(async { send() });
    } else {
        send();
    }
}
