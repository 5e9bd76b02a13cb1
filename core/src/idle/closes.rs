//! The queue of connections to close, and the policy that keeps one close from holding up the rest.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::bell::{Bell, Wait};
use super::row::Row;
use crate::process::{Local, lock};

/// A close that takes longer is reported as hung, and other closers take over the queue.
pub const PATIENCE: Duration = Duration::from_secs(1);
/// Nobody waits longer for a queue in which no close begins or ends.
const STANDSTILL: Duration = PATIENCE.saturating_mul(3);
/// Bounds the host's threads when every close hangs.
const MAX_CLOSERS: usize = 128;
/// The most rows that are queued in one turn of the lock.
const PUSH_ROWS: usize = 1_024;

/// What the host's ticker does next.
#[must_use]
pub enum Duty<K, C> {
    /// A tick has passed: sweep, and do not wait for the batch.
    Sweep,
    /// Run this closer to its end on a new thread.
    StartCloser(Closer<K, C>),
    /// Report that this row's close has outlasted [`PATIENCE`]. It is named once.
    ReportHung(Arc<Row<K, C>>),
    /// Nothing, until the wait is over.
    Sleep(Wait),
    /// The table is closed and so are its connections: end the thread.
    Stop,
}

pub(super) struct Closes<K, C> {
    tick: Duration,
    queue: Mutex<Queue<K, C>>,
    progress: Condvar,
    has_ticker: AtomicBool,
    pub ticker_bell: Arc<Bell>,
}

struct Queue<K, C> {
    waiting: VecDeque<Arc<Row<K, C>>>,
    running: Vec<Running<K, C>>,
    /// Closes are numbered in the order of the queue, so this is the next one's number.
    begun: u64,
    closers: usize,
    last_progress: Instant,
    next_sweep: Instant,
    next_closer: Instant,
}

struct Running<K, C> {
    row: Arc<Row<K, C>>,
    number: u64,
    /// `None` once it has been reported.
    hung_at: Option<Instant>,
}

impl<K, C> Queue<K, C> {
    fn end(&self) -> u64 {
        self.begun + self.waiting.len() as u64
    }

    fn is_done_before(&self, end: u64) -> bool {
        let is_awaited = |close: &Running<K, C>| close.number < end && close.hung_at.is_some();
        self.begun >= end && !self.running.iter().any(is_awaited)
    }

    /// One closer, and two more for each that hangs, so that many hung closes are passed quickly.
    fn needs_closer(&self) -> bool {
        let hung = self.running.iter().filter(|close| close.hung_at.is_none());
        !self.waiting.is_empty() && self.closers < (1 + 2 * hung.count()).min(MAX_CLOSERS)
    }
}

impl<K, C> Closes<K, C> {
    pub fn new(tick: Duration) -> Self {
        let now = Instant::now();
        let queue = Queue {
            waiting: VecDeque::new(),
            running: Vec::new(),
            begun: 0,
            closers: 0,
            last_progress: now,
            next_sweep: now + tick,
            next_closer: now,
        };
        Self {
            tick,
            queue: Mutex::new(queue),
            progress: Condvar::new(),
            has_ticker: AtomicBool::new(false),
            ticker_bell: Bell::new(),
        }
    }

    pub fn push(self: &Arc<Self>, rows: impl IntoIterator<Item = Arc<Row<K, C>>>) -> Batch<K, C> {
        let rows = Vec::from_iter(rows);
        let mut awaited = None;
        for chunk in rows.chunks(PUSH_ROWS) {
            let mut queue = lock(&self.queue);
            queue.waiting.extend(chunk.iter().cloned());
            awaited = Some(self.awaited(&queue));
            drop(queue);
            self.ticker_bell.ring();
        }
        Batch { rows, awaited }
    }

    fn awaited(self: &Arc<Self>, queue: &Queue<K, C>) -> Awaited<K, C> {
        Awaited {
            closes: Local::new(Arc::clone(self)),
            end: queue.end(),
            since: Instant::now(),
        }
    }

    pub fn closer(self: &Arc<Self>) -> Closer<K, C> {
        self.add_closer(&mut lock(&self.queue), false)
    }

    fn add_closer(self: &Arc<Self>, queue: &mut Queue<K, C>, awaits_thread: bool) -> Closer<K, C> {
        queue.closers += 1;
        Closer {
            closes: Local::new(Arc::clone(self)),
            awaits_thread,
        }
    }

    pub fn for_each_waiting(&self, visit: impl FnMut(&Arc<Row<K, C>>)) {
        lock(&self.queue).waiting.iter().for_each(visit);
    }

    #[inline]
    pub fn claim_ticker(&self, is_closed: bool) -> bool {
        // Under the lock, since a ticker decides to stop under it.
        if is_closed {
            let queue = lock(&self.queue);
            return !queue.waiting.is_empty() && !self.has_ticker.swap(true, Relaxed);
        }
        !self.has_ticker.load(Relaxed) && !self.has_ticker.swap(true, Relaxed)
    }

    pub fn resign_ticker(&self) {
        self.has_ticker.store(false, Relaxed);
    }

    pub fn next_duty(self: &Arc<Self>, is_closed: impl Fn() -> bool) -> Duty<K, C> {
        // Read first, so that whatever changes from here on ends the sleep.
        let rings = self.ticker_bell.rings();
        let mut queue = lock(&self.queue);
        let (now, is_closed) = (Instant::now(), is_closed());

        let is_overdue = |close: &&mut Running<K, C>| close.hung_at.is_some_and(|at| at <= now);
        if let Some(close) = queue.running.iter_mut().find(is_overdue) {
            close.hung_at = None;
            self.progress.notify_all();
            return Duty::ReportHung(Arc::clone(&close.row));
        }
        if queue.needs_closer() && queue.next_closer <= now {
            return Duty::StartCloser(self.add_closer(&mut queue, true));
        }
        if is_closed && queue.is_done_before(queue.end()) {
            self.resign_ticker();
            return Duty::Stop;
        }
        if !is_closed && queue.next_sweep <= now {
            queue.next_sweep = now + self.tick;
            return Duty::Sweep;
        }
        // A closer begins its closes without ringing, so it is looked in on.
        let is_busy = is_closed || queue.closers > 0 || !queue.waiting.is_empty();
        let alarms = queue.running.iter().filter_map(|close| close.hung_at);
        let until = alarms
            .chain(is_busy.then(|| now + PATIENCE))
            .chain((!is_closed).then_some(queue.next_sweep))
            .min();
        Duty::Sleep(self.ticker_bell.wait_after(rings, until))
    }
}

/// Yields the connections to close, and ends when none waits. It never blocks.
pub struct Closer<K, C> {
    closes: Local<Arc<Closes<K, C>>>,
    awaits_thread: bool,
}

impl<K, C> Iterator for Closer<K, C> {
    type Item = Closing<K, C>;

    fn next(&mut self) -> Option<Closing<K, C>> {
        self.awaits_thread = false;
        let closes = self.closes.get()?;
        let mut queue = lock(&closes.queue);
        let row = queue.waiting.pop_front()?;
        if queue.waiting.is_empty() {
            queue.waiting.shrink_to_fit();
        }
        let (number, now) = (queue.begun, Instant::now());
        queue.begun += 1;
        queue.last_progress = now;
        queue.running.push(Running {
            row: Arc::clone(&row),
            number,
            hung_at: Some(now + PATIENCE),
        });
        let closes = Local::new(Arc::clone(closes));
        Some(Closing {
            closes,
            row,
            number,
        })
    }
}

impl<K, C> Drop for Closer<K, C> {
    fn drop(&mut self) {
        let Some(closes) = self.closes.get() else {
            return;
        };
        let mut queue = lock(&closes.queue);
        queue.closers -= 1;
        if self.awaits_thread {
            // The host could not start a thread. Asking again at once would spin.
            queue.next_closer = Instant::now() + PATIENCE;
        }
        drop(queue);
        closes.ticker_bell.ring();
    }
}

/// A row whose connection the host closes now. Drop it when the close has ended, well or badly.
pub struct Closing<K, C> {
    closes: Local<Arc<Closes<K, C>>>,
    row: Arc<Row<K, C>>,
    number: u64,
}

impl<K, C> Deref for Closing<K, C> {
    type Target = Row<K, C>;

    fn deref(&self) -> &Row<K, C> {
        &self.row
    }
}

impl<K, C> Drop for Closing<K, C> {
    fn drop(&mut self) {
        if let Some(closes) = self.closes.get() {
            // `self.row` outlives the lock, so no key or connection is dropped under it.
            let mut queue = lock(&closes.queue);
            queue.running.retain(|close| close.number != self.number);
            queue.last_progress = Instant::now();
            closes.progress.notify_all();
        }
    }
}

/// The closes that one call queued. They run whether or not this is kept.
pub struct Batch<K, C> {
    rows: Vec<Arc<Row<K, C>>>,
    awaited: Option<Awaited<K, C>>,
}

struct Awaited<K, C> {
    closes: Local<Arc<Closes<K, C>>>,
    end: u64,
    since: Instant,
}

impl<K, C> Default for Batch<K, C> {
    fn default() -> Self {
        Self {
            rows: Vec::new(),
            awaited: None,
        }
    }
}

impl<K, C> Batch<K, C> {
    pub(super) fn and_all_earlier(mut self, closes: &Arc<Closes<K, C>>) -> Self {
        let awaited = closes.awaited(&lock(&closes.queue));
        self.awaited = Some(awaited);
        self
    }

    /// The rows, to read. Only a [`Closer`] hands them out to be closed.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &Row<K, C>> {
        self.rows.iter().map(Arc::as_ref)
    }

    /// Whether the call queued nothing.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Blocks for `at_most`. True once each close has ended or been reported as hung, or the
    /// queue has stood still for three times [`PATIENCE`]; so a loop on this always ends.
    pub fn wait(&self, at_most: Duration) -> bool {
        let Some(awaited) = &self.awaited else {
            return true;
        };
        let Some(closes) = awaited.closes.get() else {
            return true;
        };
        let began = Instant::now();
        let mut queue = lock(&closes.queue);
        loop {
            let still_for = queue.last_progress.max(awaited.since).elapsed();
            if queue.is_done_before(awaited.end) || still_for >= STANDSTILL {
                return true;
            }
            let timeout = at_most.saturating_sub(began.elapsed());
            if timeout.is_zero() {
                return false;
            }
            let waited = closes
                .progress
                .wait_timeout(queue, timeout.min(STANDSTILL - still_for));
            (queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        }
    }
}
