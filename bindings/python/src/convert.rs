//! Arguments from Python, and results as plain values for the dataclasses in `_results.py`.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyInt, PyString};
use pyo3::{IntoPyObjectExt, ffi};
use reapkit::{Counters, ListError, Outcome, Recovery, Report, Setting, Status};

use crate::error::Result;

pub fn setting(value: &Bound<'_, PyAny>) -> Setting {
    if value.is_none() {
        Setting::Nothing
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Setting::Flag(flag.is_true())
    } else if let Ok(integer) = value.cast::<PyInt>() {
        non_negative(integer).map_or(Setting::Other, Setting::Integer)
    } else if value.is_instance_of::<PyString>() {
        value.extract().map_or(Setting::Other, Setting::Text)
    } else {
        value.extract().map_or(Setting::Other, Setting::List)
    }
}

/// A non-negative integer, or an error that names the argument.
#[inline]
pub fn integer(name: &str, value: &Bound<'_, PyAny>) -> Result<u64> {
    match value.cast_exact::<PyInt>().ok().and_then(non_negative) {
        Some(integer) => Ok(integer),
        None => Ok(setting(value).integer(name)?),
    }
}

/// Python's integers have no largest, so this saturates.
#[inline]
fn non_negative(integer: &Bound<'_, PyInt>) -> Option<u64> {
    let mut overflow = 0;
    // SAFETY: `Bound` proves the GIL and a live int, for which this call cannot fail.
    let small = unsafe { ffi::PyLong_AsLongLongAndOverflow(integer.as_ptr(), &mut overflow) };
    match overflow {
        1 => Some(integer.extract().unwrap_or(u64::MAX)),
        _ => u64::try_from(small).ok(),
    }
}

pub fn counters(counters: Counters) -> BTreeMap<&'static str, u64> {
    counters.iter().collect()
}

pub fn plain<T: for<'py> IntoPyObject<'py>>(value: T, py: Python<'_>) -> PyResult<Py<PyAny>> {
    value.into_py_any(py)
}

pub fn outcome(outcome: Outcome, py: Python<'_>) -> PyResult<Py<PyAny>> {
    (outcome.verdict.as_str(), outcome.count).into_py_any(py)
}

pub fn report(report: Report, py: Python<'_>) -> PyResult<Py<PyAny>> {
    let errors = list_errors(report.errors);
    (report.requeued, report.killed, report.waiting, errors).into_py_any(py)
}

pub fn status(status: Status, py: Python<'_>) -> PyResult<Py<PyAny>> {
    let owners = status.owners.into_iter();
    let owners = owners.map(|o| (o.id, o.layout, o.state.as_str(), o.silent_ms, o.holds));
    let orphans = status.orphans.into_iter();
    let orphans = orphans.map(|o| (o.owner, o.queue, o.jid, o.job_class, o.count, o.age_ms));
    let (owners, orphans) = (Vec::from_iter(owners), Vec::from_iter(orphans));
    (owners, orphans, status.notices, list_errors(status.errors)).into_py_any(py)
}

pub fn recovery(job: &Recovery, py: Python<'_>) -> PyResult<Py<PyAny>> {
    let payload = PyBytes::new(py, &job.payload);
    let (jid, job_class) = (&job.jid, &job.job_class);
    (payload, jid, job_class, &job.queue, job.count, &job.owner).into_py_any(py)
}

fn list_errors(errors: Vec<ListError>) -> Vec<(String, String)> {
    Vec::from_iter(errors.into_iter().map(|error| (error.key, error.message)))
}
