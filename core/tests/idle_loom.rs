//! Checks every interleaving of touch, hold, discard and sweep on a row's real state word.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;
use loom::thread::{self, JoinHandle};

#[expect(dead_code, reason = "not every method takes part in a race")]
#[path = "../src/idle/word.rs"]
mod word;

use word::{Retirement, Word};

const NOW: u64 = 100;
const LATER: u64 = 200;

/// Loom fails the test if a close is not ordered after each use of the connection.
struct Row {
    word: Word,
    connection: UnsafeCell<()>,
}

impl Row {
    #[expect(
        clippy::arc_with_non_send_sync,
        reason = "loom's threads share one thread"
    )]
    fn new(word: Word) -> Arc<Self> {
        let connection = UnsafeCell::new(());
        Arc::new(Self { word, connection })
    }

    fn close_if(&self, must: bool) -> bool {
        if must {
            self.connection.with_mut(|_| ());
        }
        must
    }

    fn sweep(&self) -> bool {
        self.close_if(self.word.is_due(NOW) && self.word.take(NOW))
    }

    fn discard(&self) -> bool {
        self.close_if(self.word.retire() == Retirement::Dispose)
    }

    fn use_and_release(&self) -> bool {
        self.connection.with(|_| ());
        self.close_if(self.word.release(|| LATER))
    }

    /// `None` if it was refused; otherwise whether it closed.
    fn hold(&self) -> Option<bool> {
        self.word.acquire().ok().map(|()| self.use_and_release())
    }
}

fn spawn<T: 'static>(row: &Arc<Row>, step: impl FnOnce(&Row) -> T + 'static) -> JoinHandle<T> {
    let row = Arc::clone(row);
    thread::spawn(move || step(&row))
}

#[test]
fn a_sweep_takes_a_due_row_only_if_neither_touch_nor_hold_got_it() {
    loom::model(|| {
        let row = Row::new(Word::touched(NOW));
        let touch = spawn(&row, |row| row.word.touch(|| LATER));
        let hold = spawn(&row, Row::hold);
        let swept = row.sweep();
        assert_eq!(touch.join().unwrap(), !swept);
        assert_eq!(hold.join().unwrap(), (!swept).then_some(false));
    });
}

#[test]
fn two_sweeps_and_a_discard_close_once() {
    loom::model(|| {
        let row = Row::new(Word::touched(NOW));
        let sweeps = [spawn(&row, Row::sweep), spawn(&row, Row::sweep)];
        let discarded = row.discard();
        let swept = sweeps.map(|sweep| u8::from(sweep.join().unwrap()));
        assert_eq!(u8::from(discarded) + swept[0] + swept[1], 1);
    });
}

#[test]
fn a_discard_among_holders_closes_once_and_after_the_last() {
    loom::model(|| {
        let row = Row::new(Word::opening());
        let opener = spawn(&row, Row::use_and_release);
        let holder = spawn(&row, |row| row.hold() == Some(true));
        let discarded = row.discard();
        let released = [opener, holder].map(|thread| u8::from(thread.join().unwrap()));
        assert_eq!(u8::from(discarded) + released[0] + released[1], 1);
    });
}

#[test]
fn a_touch_that_is_already_due_does_not_expose_a_held_row() {
    loom::model(|| {
        let row = Row::new(Word::opening());
        let opener = spawn(&row, Row::use_and_release);
        let touch = spawn(&row, |row| row.word.touch(|| NOW));
        let swept = row.sweep();
        assert!(!opener.join().unwrap());
        assert!(touch.join().unwrap());
        assert_eq!(row.word.is_retired(), swept);
    });
}

#[test]
fn a_thread_that_was_held_up_cannot_set_the_time_back() {
    loom::model(|| {
        let row = Row::new(Word::opening());
        let clock = Arc::new(AtomicU64::new(NOW));
        let late_clock = Arc::clone(&clock);
        let opener = spawn(&row, move |row| {
            row.word.release(|| late_clock.load(SeqCst))
        });
        row.word.acquire().unwrap();
        clock.store(LATER, SeqCst);
        row.word.release(|| clock.load(SeqCst));
        opener.join().unwrap();
        assert!(!row.word.is_due(LATER - 1));
        assert!(row.word.is_due(LATER));
    });
}
