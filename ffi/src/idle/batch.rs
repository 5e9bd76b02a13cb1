//! The closes that one function queued.

use std::ffi::c_void;
use std::sync::Arc;

use reapkit::idle::{Batch, Row};

use super::{Key, Token};
use crate::call::{reapkit_call, wait};
use crate::code::reapkit_code;
use crate::pointers::{Backed, View, required};

/// A key and its connection.
#[repr(C)]
pub struct reapkit_row {
    pub key: *const c_void,
    pub key_len: usize,
    pub connection: u64,
}

impl From<&Row<Key, Token>> for reapkit_row {
    fn from(row: &Row<Key, Token>) -> Self {
        Self {
            key: row.key().as_ptr().cast(),
            key_len: row.key().len(),
            connection: row.connection().map_or(0, |token| token.id),
        }
    }
}

/// The closes that one function queued. Only read them: a duty hands each out to be closed.
#[repr(C)]
pub struct reapkit_batch {
    pub size: usize,
    pub rows: *const reapkit_row,
    pub rows_len: usize,
}

impl View for reapkit_batch {
    type Backing = (Arc<Batch<Key, Token>>, Vec<reapkit_row>);
}

impl reapkit_batch {
    pub(super) fn new(batch: Batch<Key, Token>) -> Backed<Self> {
        let rows = Vec::from_iter(batch.rows().map(reapkit_row::from));
        let view = Self {
            size: size_of::<Self>(),
            rows: rows.as_ptr(),
            rows_len: rows.len(),
        };
        Backed::new(view, (Arc::new(batch), rows))
    }
}

/// Waits for another thread to do the batch's closes: until each has ended or been reported as
/// hung, or no close has begun or ended for three seconds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_batch_wait(
    batch: *const reapkit_batch,
    call: Option<&mut reapkit_call>,
) -> reapkit_code {
    wait(call, || {
        // SAFETY: the header's rules for objects.
        let batch = required(unsafe { Backed::behind(batch) }, "batch")?;
        let batch = Arc::clone(&batch.backing.0);
        Ok(Some(move |slice| Ok(batch.wait(slice))))
    })
}

/// Frees a batch. Its closes stay queued.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_batch_free(batch: *mut reapkit_batch) {
    // SAFETY: the header's rules for freeing.
    unsafe { Backed::free(batch) }
}
