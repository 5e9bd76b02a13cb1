//! Running totals, by name.

use std::ffi::{CString, c_char};
use std::ptr;

use once_cell::race::OnceBox;
use reapkit::{Counters, Result};

use crate::code::invalid;
use crate::pointers::{Out, text};
use crate::text::c_string;

/// The name of each counter from index 0 on, such as "requeued", then NULL. Do not free it.
#[unsafe(no_mangle)]
pub extern "C" fn reapkit_counter_name(index: usize) -> *const c_char {
    static NAMES: OnceBox<Vec<CString>> = OnceBox::new();
    let names = NAMES.get_or_init(|| {
        let names = Counters::default().iter().map(|(name, _)| c_string(name));
        Box::new(names.collect())
    });
    names.get(index).map_or(ptr::null(), |name| name.as_ptr())
}

pub(crate) unsafe fn read(counters: Counters, name: *const c_char, total: *mut u64) -> Result<()> {
    // SAFETY: the header's rules for input and output.
    let (out, name) = unsafe { (Out::optional(total), text(name, "name")?) };
    let found = counters.iter().find(|(known, _)| *known == name);
    let (_, total) = found.ok_or_else(|| invalid(format!("unknown counter {name:?}")))?;
    out.required("total")?.fill(|| total);
    Ok(())
}
