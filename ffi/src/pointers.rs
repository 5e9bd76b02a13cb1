//! Every read and write through a caller's pointer. Each `unsafe fn` here needs its pointer to be
//! NULL or to follow the rules at the top of the header.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{self, NonNull};
use std::slice;

use reapkit::{Error, Result};

use crate::code::invalid;
use crate::guard::guard_value;

#[cold]
fn null(name: &str) -> Error {
    invalid(format!("{name} must not be NULL"))
}

#[inline]
pub(crate) fn required<T>(value: Option<T>, name: &str) -> Result<T> {
    value.ok_or_else(|| null(name))
}

#[inline]
pub(crate) unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    } else if start.is_null() {
        return Err(null(name));
    } else if len > isize::MAX.unsigned_abs() / size_of::<T>() {
        return Err(invalid(format!("{name} cannot be {len} long")));
    }
    // SAFETY: it is not NULL, and the caller vouches for `len` items.
    Ok(unsafe { slice::from_raw_parts(start, len) })
}

#[inline]
pub(crate) unsafe fn bytes<'a>(start: *const c_void, len: usize, name: &str) -> Result<&'a [u8]> {
    // SAFETY: passed on from the caller.
    unsafe { array(start.cast(), len, name) }
}

pub(crate) unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: it is not NULL, so it ends with a NUL.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_str());
    text.transpose()
        .map_err(|_| invalid(format!("{name} must be UTF-8")))
}

pub(crate) unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: passed on from the caller.
    required(unsafe { optional_text(text, name) }?, name)
}

/// Where a result goes. The caller keeps the place valid for as long as this can be written.
pub(crate) struct Out<T>(Option<NonNull<T>>);

impl<T> Out<T> {
    pub(crate) unsafe fn optional(place: *mut T) -> Self {
        Self(NonNull::new(place))
    }

    pub(crate) fn required(self, name: &str) -> Result<Self> {
        required(self.0, name).map(|_| self)
    }

    /// `make` runs only if the result is wanted, so that nothing is allocated for nobody.
    pub(crate) fn fill(&self, make: impl FnOnce() -> T) {
        if let Some(place) = self.0 {
            // SAFETY: whoever made this vouched for the place.
            unsafe { place.write(make()) };
        }
    }
}

impl<T> Out<*mut T> {
    /// An optional output of type `T **`, which is NULL until there is a result.
    pub(crate) unsafe fn cleared(place: *mut *mut T) -> Self {
        let out = Self(NonNull::new(place));
        out.fill(ptr::null_mut);
        out
    }
}

/// A struct of the caller's that begins with its size, which may be older or newer than `T`.
pub(crate) struct Growable<T> {
    start: NonNull<T>,
    size: usize,
}

impl<T: Copy> Growable<T> {
    /// No struct will reach this, so it is a `size` that was never set.
    const MOST_BYTES: usize = 4_096;

    pub(crate) unsafe fn with_size(start: *mut T, size: usize, name: &str) -> Result<Self> {
        let start = required(NonNull::new(start), name)?;
        // A size that ends inside a field would tear it.
        if size == 0 || size > Self::MOST_BYTES || !size.is_multiple_of(align_of::<T>()) {
            return Err(invalid(format!(
                "the size of {name} must be its sizeof, not {size}"
            )));
        }
        Ok(Self { start, size })
    }

    pub(crate) unsafe fn new(start: *const T, name: &str) -> Result<Self> {
        // SAFETY: the struct begins with its size.
        unsafe {
            let size = required(start.cast::<usize>().as_ref(), name)?;
            Self::with_size(start.cast_mut(), *size, name)
        }
    }

    /// The caller's fields over `defaults`, or `None` if it set one that `T` does not have.
    pub(crate) fn read(&self, mut defaults: T) -> Option<T> {
        let (start, known) = (self.start.as_ptr().cast::<u8>(), self.known());
        // SAFETY: the caller's struct has `size` bytes, of which the first `known` are a `T`'s.
        let unknown = unsafe {
            start.copy_to((&raw mut defaults).cast(), known);
            slice::from_raw_parts(start.add(known), self.size - known)
        };
        unknown.iter().all(|byte| *byte == 0).then_some(defaults)
    }

    /// Writes the caller's size, the fields that both sides know, and zeros after them.
    pub(crate) fn write(&self, value: T) {
        let (start, known) = (self.start.as_ptr().cast::<u8>(), self.known());
        // SAFETY: the caller's struct has `size` bytes, and begins with a `usize`.
        unsafe {
            start.copy_from((&raw const value).cast(), known);
            start.add(known).write_bytes(0, self.size - known);
            self.start.cast().write(self.size);
        }
    }

    fn known(&self) -> usize {
        self.size.min(size_of::<T>())
    }
}

/// A struct that the caller reads. The library allocates it, with what it points into behind it.
pub(crate) trait View: Sized {
    type Backing;
}

#[repr(C)]
pub(crate) struct Backed<V: View> {
    pub(crate) view: V,
    pub(crate) backing: V::Backing,
}

impl<V: View> Backed<V> {
    /// `view` may point only into heap memory of `backing`, which does not move with it.
    pub(crate) fn new(view: V, backing: V::Backing) -> Self {
        Self { view, backing }
    }

    pub(crate) fn give(self) -> *mut V {
        give(self).cast()
    }

    pub(crate) unsafe fn behind<'a>(view: *const V) -> Option<&'a Self> {
        // SAFETY: every view that a caller has is the first field of a `Backed`.
        unsafe { view.cast::<Self>().as_ref() }
    }

    pub(crate) unsafe fn behind_mut<'a>(view: *mut V) -> Option<&'a mut Self> {
        // SAFETY: as above, and such a view serves one thread at a time.
        unsafe { view.cast::<Self>().as_mut() }
    }

    pub(crate) unsafe fn take(view: *mut V) -> Option<Box<Self>> {
        // SAFETY: it came from `give`, and the caller gives it up.
        NonNull::new(view).map(|view| unsafe { Box::from_raw(view.as_ptr().cast()) })
    }

    pub(crate) unsafe fn free(view: *mut V) {
        // SAFETY: it came from `give`, and the caller gives it up.
        unsafe { free(view.cast::<Self>()) }
    }
}

pub(crate) fn give<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

pub(crate) unsafe fn free<T>(value: *mut T) {
    if !value.is_null() {
        // SAFETY: it came from `give`, and the caller gives it up.
        guard_value(|| drop(unsafe { Box::from_raw(value) }));
    }
}
