//! The hold form: a connection that stays open while it is in use.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reapkit::idle::{Entry, Hold, Opening, Wait};

use super::batch::reapkit_batch;
use super::{Key, Token, Tokens, reapkit_idle};
use crate::call::{reapkit_call, wait};
use crate::code::{invalid, reapkit_code};
use crate::guard::{guard, guard_value};
use crate::pointers::{Backed, Out, View, bytes, required};

/// Keeps a connection from being closed until it is released.
#[repr(C)]
pub struct reapkit_hold {
    pub size: usize,
    /// The key has no connection, and you are the one to open it: call reapkit_hold_opened().
    /// If the open fails, release the hold, and another caller gets to try.
    pub must_open: bool,
    /// The connection, unless `must_open`.
    pub connection: u64,
}

pub(crate) enum Stage {
    Opening(Opening<Key, Token>, Arc<Tokens>),
    Held(Hold<Key, Token>),
    Failed,
}

impl View for reapkit_hold {
    type Backing = Stage;
}

impl reapkit_hold {
    fn new(stage: Stage) -> Backed<Self> {
        let token = match &stage {
            Stage::Held(hold) => hold.connection(),
            _ => None,
        };
        let view = Self {
            size: size_of::<Self>(),
            must_open: token.is_none(),
            connection: token.map_or(0, |token| token.id),
        };
        Backed::new(view, stage)
    }
}

/// Hands out a hold, or says what to wait for before asking again.
fn deliver(
    entry: Entry<Key, Token>,
    tokens: &Arc<Tokens>,
    out: &Out<*mut reapkit_hold>,
) -> Option<Wait> {
    let stage = match entry {
        Entry::Held(hold) => Stage::Held(hold),
        Entry::MustOpen(opening) => Stage::Opening(opening, Arc::clone(tokens)),
        Entry::Wait(open) => return Some(open),
    };
    out.fill(|| reapkit_hold::new(stage).give());
    None
}

/// Holds the key's connection, or has you open one. It waits only while another caller is opening
/// it; if that is this same thread and `call` is NULL, it fails instead. The idle time starts when
/// the last holder leaves, and `idle_ms` 0 keeps the connection for good.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_idle_hold(
    idle: Option<&reapkit_idle>,
    key: *const c_void,
    key_len: usize,
    idle_ms: u64,
    hold: *mut *mut reapkit_hold,
    call: Option<&mut reapkit_call>,
) -> reapkit_code {
    // Between slices, the same thread may well finish the open on another fiber.
    let blocks = call.is_none();
    wait(call, || {
        // SAFETY: the header's rules for input and output.
        let (out, key) = unsafe { (Out::cleared(hold), bytes(key, key_len, "key")?) };
        let (out, idle) = (out.required("hold")?, required(idle, "idle")?);
        let Some(mut open) = deliver(idle.table.hold(key, idle_ms)?, &idle.tokens, &out) else {
            return Ok(None);
        };
        if blocks && open.is_for_this_thread() {
            return Err(invalid(
                "this thread is opening the key's connection, and would wait for itself",
            ));
        }
        let (table, tokens, key) = (idle.table.clone(), idle.tokens.clone(), Key::from(key));
        Ok(Some(move |slice: Duration| {
            let began = Instant::now();
            while open.wait(slice.saturating_sub(began.elapsed())) {
                match deliver(table.hold(&*key, idle_ms)?, &tokens, &out) {
                    Some(another) => open = another,
                    None => return Ok(true),
                }
            }
            Ok(false)
        }))
    })
}

/// Gives a hold that `must_open` its new connection. From now on only a duty may close that; after
/// a failure it is still yours.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_hold_opened(
    hold: *mut reapkit_hold,
    connection: u64,
) -> reapkit_code {
    guard(|| {
        // SAFETY: the header's rules for objects.
        let hold = required(unsafe { Backed::behind_mut(hold) }, "hold")?;
        match std::mem::replace(&mut hold.backing, Stage::Failed) {
            Stage::Opening(opening, tokens) => {
                let held = opening.opened(tokens.refer_to(connection))?;
                *hold = reapkit_hold::new(Stage::Held(held));
                Ok(())
            }
            stage => {
                hold.backing = stage;
                Err(invalid("the hold is not waiting for a connection"))
            }
        }
    })
}

/// Releases a hold and frees it. The optional `batch` stays NULL unless a close was waiting for
/// this holder, after a discard or a reapkit_idle_close().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_hold_release(
    hold: *mut reapkit_hold,
    batch: *mut *mut reapkit_batch,
) {
    guard_value(|| {
        // SAFETY: the header's rules for output and freeing.
        let (out, hold) = unsafe { (Out::cleared(batch), Backed::take(hold)) };
        if let Some(Stage::Held(hold)) = hold.map(|hold| hold.backing) {
            let batch = hold.release();
            if !batch.is_empty() {
                out.fill(|| reapkit_batch::new(batch).give());
            }
        }
    });
}
