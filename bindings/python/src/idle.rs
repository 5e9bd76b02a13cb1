//! The idle table, which is `IdleReaper`'s base class so that `touch` needs no Python frame.
//!
//! Two things keep `__traverse__` sound. Only the two waits release the GIL. And a `Hold`, `Batch`
//! or `Closer` shares rows with the table, so `_idle.py` keeps each in a frame that has the reaper.

use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::{PyTraverseError, PyVisit, intern};
use reapkit::idle::{self, Duty, Entry};

use crate::call::slice;
use crate::convert::{integer, plain};
use crate::error::Result;
use crate::object::{self, Kept, Key};

/// The idle time for a configured timeout: a default for None, 0 for 0, else at least `floor_ms`.
#[pyfunction]
pub fn idle_ms(timeout_ms: Option<&Bound<'_, PyAny>>, floor_ms: &Bound<'_, PyAny>) -> Result<u64> {
    let timeout_ms = timeout_ms.map(|ms| integer("timeout_ms", ms)).transpose()?;
    Ok(idle::idle_ms(timeout_ms, integer("floor_ms", floor_ms)?))
}

#[pyfunction]
pub fn mask(text: &Bound<'_, PyString>) -> String {
    idle::mask(&text.to_string_lossy())
}

#[pyclass(frozen, subclass, module = "reapkit._native")]
pub struct Table(idle::Table<Kept, Kept>);

#[pymethods]
impl Table {
    #[new]
    fn new(tick_ms: &Bound<'_, PyAny>) -> Result<Self> {
        Ok(Self(idle::Table::new(Some(integer("tick_ms", tick_ms)?))?))
    }

    /// Record that `conn` is about to be used, and have it closed once it is idle for `idle_ms`.
    ///
    /// Another connection under this key is replaced, and is the caller's to close. An `idle_ms`
    /// of 0 means never. This does not wait for a sweep, a close or I/O.
    fn touch(
        slf: &Bound<'_, Self>,
        key: &Bound<'_, PyAny>,
        conn: &Bound<'_, PyAny>,
        idle_ms: &Bound<'_, PyAny>,
    ) -> Result<()> {
        let (table, idle_ms) = (&slf.get().0, integer("idle_ms", idle_ms)?);
        if table.refresh(&Key(key), |known| known.get().is(conn), idle_ms)? {
            return Ok(());
        }
        Self::insert(slf, key, conn, idle_ms)
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        self.0.visit(|row| {
            visit.call(row.key().get())?;
            visit.call(row.connection().map(Kept::get))
        })
    }

    /// A `Hold`, or a `Wait` if another caller is opening the connection.
    fn _hold(&self, key: &Bound<'_, PyAny>, idle_ms: &Bound<'_, PyAny>) -> Result<Py<PyAny>> {
        let entry = self.0.hold(&Key(key), integer("idle_ms", idle_ms)?)?;
        Ok(match entry {
            Entry::Wait(wait) => plain(Wait(wait), key.py())?,
            entry => plain(Hold(Some(entry)), key.py())?,
        })
    }

    fn _discard(&self, key: &Bound<'_, PyAny>, conn: &Bound<'_, PyAny>) -> Result<Option<Batch>> {
        let batch = self.0.discard(&Key(key), |known| known.get().is(conn))?;
        Ok(batch.map(Batch))
    }

    fn _sweep(&self) -> Result<Batch> {
        Ok(Batch(self.0.sweep()?))
    }

    fn _close(&self) -> Batch {
        Batch(self.0.close())
    }

    fn _claim_ticker(&self) -> bool {
        self.0.claim_ticker()
    }

    fn _resign_ticker(&self) {
        self.0.resign_ticker();
    }

    fn _next_duty(&self, py: Python<'_>) -> PyResult<(&'static str, Py<PyAny>)> {
        Ok(match self.0.next_duty() {
            Duty::Sweep => ("sweep", py.None()),
            Duty::StartCloser(closer) => ("close", plain(Closer::new(closer), py)?),
            Duty::ReportHung(row) => ("hung", row.key().share(py)),
            Duty::Sleep(wait) => ("sleep", plain(Wait(wait), py)?),
            Duty::Stop => ("stop", py.None()),
        })
    }
}

impl Table {
    #[inline(never)]
    fn insert(
        slf: &Bound<'_, Self>,
        key: &Bound<'_, PyAny>,
        conn: &Bound<'_, PyAny>,
        idle_ms: u64,
    ) -> Result<()> {
        let table = &slf.get().0;
        table.touch(&Key(key), Kept::new(conn), idle_ms)?;
        if table.claim_ticker() {
            object::call(&slf.getattr(intern!(slf.py(), "_start_ticker"))?)?;
        }
        Ok(())
    }
}

/// The right to open a connection, then the hold on it, and `None` once released.
#[pyclass(module = "reapkit._native")]
pub struct Hold(Option<Entry<Kept, Kept>>);

#[pymethods]
impl Hold {
    fn must_open(&self) -> bool {
        matches!(self.0, Some(Entry::MustOpen(_)))
    }

    fn opened(&mut self, conn: &Bound<'_, PyAny>) -> Result<()> {
        if let Some(Entry::MustOpen(opening)) = self.0.take() {
            self.0 = Some(Entry::Held(opening.opened(Kept::new(conn))?));
        }
        Ok(())
    }

    fn connection(&self) -> Option<&Py<PyAny>> {
        match &self.0 {
            Some(Entry::Held(hold)) => hold.connection().map(Kept::get),
            _ => None,
        }
    }

    fn release(&mut self) -> Batch {
        Batch(match self.0.take() {
            Some(Entry::Held(hold)) => hold.release(),
            _ => idle::Batch::default(),
        })
    }
}

#[pyclass(frozen, module = "reapkit._native")]
pub struct Wait(idle::Wait);

#[pymethods]
impl Wait {
    fn wait(&self, py: Python<'_>, interruptible: bool) -> bool {
        py.detach(|| self.0.wait(slice(interruptible)))
    }

    fn is_for_this_thread(&self) -> bool {
        self.0.is_for_this_thread()
    }
}

#[pyclass(frozen, module = "reapkit._native")]
pub struct Batch(idle::Batch<Kept, Kept>);

#[pymethods]
impl Batch {
    fn keys(&self) -> Vec<&Py<PyAny>> {
        self.0.rows().map(|row| row.key().get()).collect()
    }

    fn wait(&self, py: Python<'_>) -> bool {
        // Most batches are empty, and giving up the GIL can cost a whole switch interval.
        self.0.wait(std::time::Duration::ZERO) || py.detach(|| self.0.wait(slice(true)))
    }
}

#[pyclass(module = "reapkit._native")]
pub struct Closer {
    current: Option<idle::Closing<Kept, Kept>>,
    closer: Option<idle::Closer<Kept, Kept>>,
}

impl Closer {
    fn new(closer: idle::Closer<Kept, Kept>) -> Self {
        let (current, closer) = (None, Some(closer));
        Self { current, closer }
    }
}

#[pymethods]
impl Closer {
    /// Ends the last close, and gives the next key and connection.
    fn next(&mut self, py: Python<'_>) -> Option<(Py<PyAny>, Py<PyAny>)> {
        self.current = None;
        let row = self.current.insert(self.closer.as_mut()?.next()?);
        Some((row.key().share(py), row.connection()?.share(py)))
    }

    /// The table counts a closer as running until it is dropped, which must not wait for Python.
    fn finish(&mut self) {
        (self.current, self.closer) = (None, None);
    }
}
