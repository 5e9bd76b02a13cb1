//! A claimed job, and the three ways to end it.

use std::ffi::c_void;

use reapkit::{Call, Job};

use crate::call::{drive, reapkit_call};
use crate::code::reapkit_code;
use crate::pointers::{Backed, Out, View, required};
use crate::text::{Texts, reapkit_text};

/// A job in a worker's private list, which is held until it is ended or freed.
///
/// Ack, fail and release end it. Their optional `ended` is false if it had been ended already, or
/// taken from a worker that was declared dead. If one fails, the worker tries it again until it is
/// closed; it takes effect at most once.
#[repr(C)]
pub struct reapkit_job {
    pub size: usize,
    /// The job as it was enqueued.
    pub payload: *const c_void,
    pub payload_len: usize,
    /// The bare name of its queue.
    pub queue: reapkit_text,
}

impl View for reapkit_job {
    type Backing = (Job, Texts);
}

impl reapkit_job {
    pub(crate) fn new(job: Job) -> Backed<Self> {
        let mut texts = Texts::default();
        let view = Self {
            size: size_of::<Self>(),
            payload: job.payload().as_ptr().cast(),
            payload_len: job.payload().len(),
            queue: texts.add(job.queue()),
        };
        Backed::new(view, (job, texts))
    }
}

unsafe fn end(
    ending: fn(&Job) -> Call<bool>,
    job: *const reapkit_job,
    ended: *mut bool,
    call: Option<&mut reapkit_call>,
) -> reapkit_code {
    drive(call, || {
        // SAFETY: the header's rules for objects and output.
        let (job, out) = unsafe { (Backed::behind(job), Out::optional(ended)) };
        let (job, _) = &required(job, "job")?.backing;
        Ok((ending(job), move |ended| out.fill(|| ended)))
    })
}

/// The job is done: removes it, and clears its count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_job_ack(
    job: *const reapkit_job,
    ended: *mut bool,
    call: Option<&mut reapkit_call>,
) -> reapkit_code {
    // SAFETY: passed on from the caller.
    unsafe { end(Job::ack, job, ended, call) }
}

/// A counted recovery, made at once: back to its queue, or past `threshold` to the dead set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_job_fail(
    job: *const reapkit_job,
    ended: *mut bool,
    call: Option<&mut reapkit_call>,
) -> reapkit_code {
    // SAFETY: passed on from the caller.
    unsafe { end(Job::fail, job, ended, call) }
}

/// Puts the job back at the front of its queue, uncounted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_job_release(
    job: *const reapkit_job,
    ended: *mut bool,
    call: Option<&mut reapkit_call>,
) -> reapkit_code {
    // SAFETY: passed on from the caller.
    unsafe { end(Job::release, job, ended, call) }
}

/// Frees a job. An ending that has begun runs on. With none, the job is recovered after
/// `confirm_ms`, counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reapkit_job_free(job: *mut reapkit_job) {
    // SAFETY: the header's rules for freeing.
    unsafe { Backed::free(job) }
}
