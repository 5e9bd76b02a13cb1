//! A call in progress, which `_client.py` steps through.

use std::time::Duration;

use pyo3::prelude::*;
use reapkit::{Death, Event, Level, Step};

use crate::convert::{self, plain};
use crate::error::Result;

/// How long a wait goes on before Python gets to run its signal handlers.
const SLICE: Duration = Duration::from_millis(50);

/// reapkit's own threads are never interrupted, and need not wake.
pub fn slice(interruptible: bool) -> Duration {
    if interruptible { SLICE } else { Duration::MAX }
}

type Stepper = dyn FnMut(Python<'_>, Duration) -> Option<Step<PyResult<Py<PyAny>>>> + Send + Sync;

#[pyclass(module = "reapkit._native")]
pub struct Call {
    /// `None` once there is nothing more to wait for.
    stepper: Option<Box<Stepper>>,
    /// The notice whose handler is running.
    death: Option<Death>,
}

impl Call {
    pub fn new<T: Send + 'static>(
        mut call: reapkit::Call<T>,
        convert: fn(T, Python<'_>) -> PyResult<Py<PyAny>>,
    ) -> Self {
        Self::stepping(move |py, slice| {
            Some(match py.detach(|| call.step(slice))? {
                Step::Event(event) => Step::Event(event),
                Step::Done(result) => Step::Done(result.map(|value| convert(value, py))),
            })
        })
    }

    /// Makes `next_event` a call like the others: one event, and then done.
    pub fn for_event(call: reapkit::Call<Option<Event>>) -> Self {
        let mut waiting = Some(call);
        Self::stepping(move |py, slice| {
            let Some(call) = &mut waiting else {
                return Some(Step::Done(Ok(Ok(py.None()))));
            };
            let step = py.detach(|| call.step(slice))?;
            waiting = None;
            match step {
                Step::Event(event) | Step::Done(Ok(Some(event))) => Some(Step::Event(event)),
                Step::Done(Ok(None)) => None,
                Step::Done(Err(error)) => Some(Step::Done(Err(error))),
            }
        })
    }

    fn stepping(
        stepper: impl FnMut(Python<'_>, Duration) -> Option<Step<PyResult<Py<PyAny>>>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self {
            stepper: Some(Box::new(stepper)),
            death: None,
        }
    }

    fn describe(&mut self, py: Python<'_>, event: Event) -> PyResult<(&'static str, Py<PyAny>)> {
        Ok(match event {
            Event::Recovered(job) => ("recovered", convert::recovery(&job, py)?),
            Event::Death(death) => {
                let job = convert::recovery(&death.job, py)?;
                let fields = plain((job, death.id.clone(), death.died_at), py)?;
                self.death = Some(death);
                ("death", fields)
            }
            Event::Log(Level::Info, line) => ("info", plain(line, py)?),
            Event::Log(_, line) => ("warning", plain(line, py)?),
            _ => ("waiting", py.None()),
        })
    }
}

#[pymethods]
impl Call {
    /// What happened next, and its value. It releases the GIL while it waits.
    fn step(&mut self, py: Python<'_>, interruptible: bool) -> Result<(&'static str, Py<PyAny>)> {
        let Some(stepper) = &mut self.stepper else {
            return Ok(("done", py.None()));
        };
        Ok(match stepper(py, slice(interruptible)) {
            None => ("waiting", py.None()),
            Some(Step::Event(event)) => self.describe(py, event)?,
            Some(Step::Done(result)) => ("done", result??),
        })
    }

    /// Confirms the death that the last step gave.
    fn confirm(&mut self) -> Option<Self> {
        let death = self.death.take()?;
        Some(Self::new(death.confirm(), plain))
    }

    /// Lets go now. After an interrupt, a traceback can keep this object for long.
    fn abandon(&mut self) {
        self.death = None;
        self.stepper = None;
    }
}
