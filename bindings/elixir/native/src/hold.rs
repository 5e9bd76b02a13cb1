//! The hold form. A hold lives on its holder's heap, so a holder that is killed lets go.

use std::sync::{Arc, Mutex};
use std::task::Waker;

use reapkit::idle::{Entry, Hold, Opening};
use rustler::types::atom::ok;
use rustler::{Atom, Encoder, LocalPid, Resource, ResourceArc, Term};

use crate::idle::with_reaper;
use crate::key::{Key, with_key};
use crate::results::IntoTerm;
use crate::settings::integer;
use crate::wake::Alarm;
use crate::{atoms, lock};

struct Lease(Mutex<Option<InUse>>);

#[rustler::resource_impl]
impl Resource for Lease {}

/// Dropped in this order, so that a close is queued before the ticker may stop.
struct InUse {
    stage: Stage,
    token: Arc<()>,
}

enum Stage {
    Opening(Opening<Key, LocalPid>),
    Held { _hold: Hold<Key, LocalPid> },
}

/// `{:held, lease, pid}`, `{:must_open, lease}`, `:retry`, or `:pending` and then `{tag, :wake}`.
#[rustler::nif]
fn idle_hold<'a>(name: Term<'a>, key: Term<'a>, idle_ms: Term<'a>, tag: Term<'a>) -> Term<'a> {
    let env = name.get_env();
    let entry = with_reaper(name, |reaper| {
        let (idle_ms, token) = (integer("idle_ms", idle_ms)?, reaper.in_use.clone());
        let lease = |stage| ResourceArc::new(Lease(Mutex::new(Some(InUse { stage, token }))));
        let entry = with_key(key, |key| reaper.table.hold(key, idle_ms))?;
        Ok(match entry {
            Entry::Held(hold) => {
                let pid = hold.connection().copied();
                (atoms::held(), lease(Stage::Held { _hold: hold }), pid).encode(env)
            }
            Entry::MustOpen(opening) => {
                (atoms::must_open(), lease(Stage::Opening(opening))).encode(env)
            }
            Entry::Wait(wait) => {
                let alarm = Arc::new(Alarm::default());
                wait.wake(Waker::from(alarm.clone()));
                let next = if alarm.set(tag) {
                    atoms::pending()
                } else {
                    atoms::retry()
                };
                next.encode(env)
            }
        })
    });
    entry.unwrap_or_else(|error| error.into_term(env))
}

#[rustler::nif]
fn idle_opened(lease: &Lease, pid: LocalPid) -> Atom {
    let mut lease = lock(&lease.0);
    *lease = lease.take().and_then(|InUse { stage, token }| {
        let stage = match stage {
            Stage::Opening(opening) => Stage::Held {
                _hold: opening.opened(pid).ok()?,
            },
            held => held,
        };
        Some(InUse { stage, token })
    });
    ok()
}

#[rustler::nif]
fn idle_release(lease: &Lease) -> Atom {
    *lock(&lease.0) = None;
    ok()
}

/// Takes out a connection that has died. The next hold reports a reaper that has gone.
#[rustler::nif]
fn idle_discard<'a>(name: Term<'a>, key: Term<'a>, pid: LocalPid) -> Atom {
    let _ = with_reaper(name, |reaper| {
        with_key(key, |key| reaper.table.discard(key, |known| *known == pid))
    });
    ok()
}
