//! The results of a reclaim and of a sweep.

use std::ffi::c_char;
use std::ptr;

use reapkit::{Outcome, Report, Verdict};

use crate::pointers::{Backed, View};
use crate::text::{Texts, reapkit_text};
use reapkit_verdict::*;

/// What became of a job.
#[repr(i32)]
#[derive(Clone, Copy)]
pub enum reapkit_verdict {
    /// It had already left the list, and nothing was written.
    REAPKIT_GONE = 0,
    /// It is at the front of its public queue.
    REAPKIT_REQUEUED = 1,
    /// It is in the dead set.
    REAPKIT_KILLED = 2,
}

/// The result of a reclaim. You allocate it: `reapkit_outcome outcome = {.size = sizeof outcome}`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct reapkit_outcome {
    pub size: usize,
    pub verdict: reapkit_verdict,
    /// The job's recovery count. 0 if it is gone or has no usable jid.
    pub count: u64,
}

impl From<Outcome> for reapkit_outcome {
    fn from(outcome: Outcome) -> Self {
        Self {
            size: size_of::<Self>(),
            verdict: match outcome.verdict {
                Verdict::Requeued => REAPKIT_REQUEUED,
                Verdict::Killed => REAPKIT_KILLED,
                _ => REAPKIT_GONE,
            },
            count: outcome.count,
        }
    }
}

/// A verdict's name, such as "requeued", or NULL if there is no such verdict. Do not free it.
#[unsafe(no_mangle)]
pub extern "C" fn reapkit_verdict_name(verdict: i32) -> *const c_char {
    let names = [
        (REAPKIT_GONE, c"gone"),
        (REAPKIT_REQUEUED, c"requeued"),
        (REAPKIT_KILLED, c"killed"),
    ];
    let found = names.iter().find(|(known, _)| *known as i32 == verdict);
    found.map_or(ptr::null(), |(_, name)| name.as_ptr())
}

/// A list that could not be read or moved.
#[repr(C)]
pub struct reapkit_list_error {
    /// Its key. Bytes that are not UTF-8 are replaced.
    pub key: reapkit_text,
    /// Why it was left.
    pub message: reapkit_text,
}

/// What a sweep did, or in a dry run would do.
#[repr(C)]
pub struct reapkit_report {
    pub size: usize,
    /// Jobs put back on their queue.
    pub requeued: u64,
    /// Jobs moved to the dead set.
    pub killed: u64,
    /// Jobs whose owner's heartbeat is missing, but not yet for `grace_ms`.
    pub waiting: u64,
    /// The lists that were left alone.
    pub errors: *const reapkit_list_error,
    pub errors_len: usize,
}

impl View for reapkit_report {
    type Backing = (Vec<reapkit_list_error>, Texts);
}

impl reapkit_report {
    pub(crate) fn new(report: &Report) -> Backed<Self> {
        let mut texts = Texts::default();
        let errors = Vec::from_iter(report.errors.iter().map(|error| reapkit_list_error {
            key: texts.add(&error.key),
            message: texts.add(&error.message),
        }));
        let view = Self {
            size: size_of::<Self>(),
            requeued: report.requeued,
            killed: report.killed,
            waiting: report.waiting,
            errors: errors.as_ptr(),
            errors_len: errors.len(),
        };
        Backed::new(view, (errors, texts))
    }
}

/// Frees a report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_report_free(report: *mut reapkit_report) {
    // SAFETY: the header's rules for freeing.
    unsafe { Backed::free(report) }
}
