//! The core's errors as Python's exceptions.

use pyo3::exceptions::PyValueError;
use pyo3::{PyErr, import_exception};
use reapkit::ErrorKind;

import_exception!(reapkit._errors, ClosedError);
import_exception!(reapkit._errors, DeniedError);
import_exception!(reapkit._errors, ForkedError);
import_exception!(reapkit._errors, InternalError);
import_exception!(reapkit._errors, OutcomeUnknownError);
import_exception!(reapkit._errors, RedisError);
import_exception!(reapkit._errors, UnavailableError);
import_exception!(reapkit._errors, UnsupportedError);
import_exception!(reapkit._errors, WrongTypeError);

pub type Result<T> = std::result::Result<T, Raised>;

/// An exception from either side. It is boxed to keep the results on `touch`'s path small.
pub struct Raised(Box<PyErr>);

impl From<reapkit::Error> for Raised {
    #[cold]
    fn from(error: reapkit::Error) -> Self {
        let new: fn(String) -> PyErr = match error.kind() {
            ErrorKind::InvalidArgument => PyValueError::new_err,
            ErrorKind::Unavailable => UnavailableError::new_err,
            ErrorKind::OutcomeUnknown => OutcomeUnknownError::new_err,
            ErrorKind::Denied => DeniedError::new_err,
            ErrorKind::Unsupported => UnsupportedError::new_err,
            ErrorKind::WrongType => WrongTypeError::new_err,
            ErrorKind::Redis => RedisError::new_err,
            ErrorKind::Closed => ClosedError::new_err,
            ErrorKind::Forked => ForkedError::new_err,
            _ => InternalError::new_err,
        };
        new(error.to_string()).into()
    }
}

impl From<PyErr> for Raised {
    #[cold]
    fn from(error: PyErr) -> Self {
        Self(Box::new(error))
    }
}

impl From<Raised> for PyErr {
    fn from(raised: Raised) -> Self {
        *raised.0
    }
}
