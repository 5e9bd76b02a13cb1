//! The core's worker and its jobs.

use std::collections::BTreeMap;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use reapkit::{Queues, WorkerOptions};

use crate::call::Call;
use crate::convert::{self, integer, plain, setting};
use crate::error::Result;

#[pyclass(frozen, module = "reapkit._native")]
pub struct Worker(reapkit::Worker);

#[pymethods]
impl Worker {
    #[new]
    fn new(
        url: Option<&str>,
        queues: &Bound<'_, PyAny>,
        on_recovered: bool,
        on_death: bool,
        settings: Vec<(String, Bound<'_, PyAny>)>,
    ) -> Result<Self> {
        let mut options = WorkerOptions::default();
        (options.reclaimer.on_recovered, options.reclaimer.on_death) = (on_recovered, on_death);
        for (name, value) in settings {
            options.set(&name, setting(&value))?;
        }
        let queues = read_queues(queues)?;
        Ok(Self(reapkit::Worker::new(url, queues, options)?))
    }

    fn claim(&self, wait_ms: &Bound<'_, PyAny>) -> Result<Call> {
        let call = self
            .0
            .claim(Duration::from_millis(integer("wait_ms", wait_ms)?));
        Ok(Call::new(call, |job, py| plain(job.map(Job), py)))
    }

    fn next_event(&self) -> Call {
        Call::for_event(self.0.next_event(Duration::MAX))
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn counters(&self) -> BTreeMap<&'static str, u64> {
        convert::counters(self.0.counters())
    }

    fn close(&self) -> Call {
        Call::new(self.0.close(), plain)
    }
}

fn read_queues(queues: &Bound<'_, PyAny>) -> Result<Queues> {
    let Ok(weights) = queues.cast::<PyDict>() else {
        return Ok(Queues::strict(queues.extract::<Vec<String>>()?));
    };
    let mut weighted = Vec::new();
    for (name, weight) in weights {
        let weight = integer("a weight in queues", &weight)?;
        weighted.push((name.extract::<String>()?, weight));
    }
    Ok(Queues::weighted(weighted))
}

#[pyclass(frozen, module = "reapkit._native")]
pub struct Job(reapkit::Job);

#[pymethods]
impl Job {
    fn payload(&self) -> &[u8] {
        self.0.payload()
    }

    fn queue(&self) -> &str {
        self.0.queue()
    }

    fn ack(&self) -> Call {
        Call::new(self.0.ack(), plain)
    }

    fn fail(&self) -> Call {
        Call::new(self.0.fail(), plain)
    }

    fn release(&self) -> Call {
        Call::new(self.0.release(), plain)
    }
}
