//! The functions that the compiler expects of a C library. `no_builtins` keeps it from turning
//! their loops into calls to themselves.

use core::ffi::{c_char, c_int, c_void};

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut c_void, from: *const c_void, count: usize) -> *mut c_void {
    // SAFETY: the caller gives two ranges of `count` bytes.
    unsafe { memmove(to, from, count) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut c_void, from: *const c_void, count: usize) -> *mut c_void {
    // SAFETY: the caller gives two ranges of `count` bytes.
    let copy = |at| unsafe { *to.cast::<u8>().add(at) = *from.cast::<u8>().add(at) };
    if to.addr() < from.addr() {
        (0..count).for_each(copy)
    } else {
        (0..count).rev().for_each(copy)
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut c_void, byte: c_int, count: usize) -> *mut c_void {
    // SAFETY: the caller gives a range of `count` bytes.
    (0..count).for_each(|at| unsafe { *to.cast::<u8>().add(at) = byte as u8 });
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const c_char) -> usize {
    // SAFETY: the caller gives text that ends in a NUL.
    (0..).take_while(|&at| unsafe { *text.add(at) } != 0).count()
}
