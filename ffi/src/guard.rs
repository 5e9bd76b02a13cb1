//! Keeps panics from crossing into the caller.

use std::panic::{AssertUnwindSafe, catch_unwind};

use reapkit::{Error, ErrorKind, Result};

use crate::code::{failure, reapkit_code};

/// Runs an export that either succeeds or fails.
#[inline]
pub(crate) fn guard(work: impl FnOnce() -> Result<()>) -> reapkit_code {
    guard_code(|| work().map(|()| reapkit_code::REAPKIT_OK))
}

/// Runs an export that has several ways not to fail.
#[inline]
pub(crate) fn guard_code(work: impl FnOnce() -> Result<reapkit_code>) -> reapkit_code {
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(panic.downcast_ref::<&str>().copied());
        let message = format!("a bug in reapkit: {}", cause.unwrap_or("panic"));
        Err(Error::new(ErrorKind::Internal, message))
    });
    result.unwrap_or_else(|error| failure(&error))
}

/// Runs an export that returns no code. A panic gives false, 0 or NULL.
#[inline]
pub(crate) fn guard_value<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;
    use crate::code::reapkit_last_error;

    #[test]
    fn a_panic_becomes_a_code_and_a_message() {
        assert_eq!(guard(|| panic!("oops")), reapkit_code::REAPKIT_INTERNAL);
        // SAFETY: the message lasts until this thread's next failure.
        let message = unsafe { CStr::from_ptr(reapkit_last_error()) };
        assert_eq!(message, c"a bug in reapkit: oops");
        assert!(!guard_value::<bool>(|| panic!("oops")));
    }
}
