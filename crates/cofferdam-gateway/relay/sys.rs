//! All that the relay asks of Linux. It has no C library, so that it builds wherever Rust does, runs
//! in any image, and is small enough to travel inside a shell script.

use core::arch::{asm, naked_asm};
use core::ffi::{CStr, c_char};

#[cfg(target_arch = "x86_64")]
const fn number(x86_64: usize, _aarch64: usize) -> usize {
    x86_64
}

#[cfg(target_arch = "aarch64")]
const fn number(_x86_64: usize, aarch64: usize) -> usize {
    aarch64
}

const READ: usize = number(0, 63);
const WRITE: usize = number(1, 64);
const CLOSE: usize = number(3, 57);
const SOCKET: usize = number(41, 198);
const SENDTO: usize = number(44, 206);
const SHUTDOWN: usize = number(48, 210);
const BIND: usize = number(49, 200);
const LISTEN: usize = number(50, 201);
const GETSOCKNAME: usize = number(51, 204);
const SETSOCKOPT: usize = number(54, 208);
const EXIT_GROUP: usize = number(231, 94);
const UNLINKAT: usize = number(263, 35);
const PPOLL: usize = number(271, 73);
const ACCEPT4: usize = number(288, 242);

const AF_INET: usize = 2;
const SOCK_STREAM: usize = 1;
const SOCK_NONBLOCK: usize = 0o4000;
const SO_REUSEADDR: [usize; 2] = [1, 2];
const TCP_NODELAY: [usize; 2] = [6, 1];
const MSG_NOSIGNAL: usize = 0x4000;
const SHUT_WR: usize = 1;
const AT_FDCWD: isize = -100;

pub const EINTR: usize = 4;
pub const EAGAIN: usize = 11;
pub const EMFILE: usize = 24;
pub const POLLIN: u16 = 1;
pub const POLLOUT: u16 = 4;

pub type Fd = usize;
/// The error is the kernel's number for it.
pub type Result<T = usize> = core::result::Result<T, usize>;

/// The kernel's `pollfd`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Watch {
    fd: i32,
    wanted: u16,
    pub happened: u16,
}

impl Watch {
    /// With nothing `wanted` it is left out, or a peer that has hung up would wake every poll.
    pub fn new(fd: Fd, wanted: u16) -> Self {
        Self { fd: if wanted == 0 { -1 } else { fd as i32 }, wanted, happened: 0 }
    }
}

/// # Safety
///
/// Each argument that the call takes as a pointer must be valid for what it does there.
unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> Result {
    let [a, b, c, d, e, f] = core::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
    let answer: isize;
    // SAFETY: these are the registers of the kernel's calling convention.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => answer, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => answer, in("x1") b, in("x2") c,
            in("x3") d, in("x4") e, in("x5") f, options(nostack));
    }
    usize::try_from(answer).map_err(|_| answer.unsigned_abs())
}

pub fn read(fd: Fd, buffer: &mut [u8]) -> Result {
    // SAFETY: the kernel writes no more than the buffer's length.
    unsafe { call(READ, [fd, buffer.as_mut_ptr() as usize, buffer.len()]) }
}

pub fn write_all(fd: Fd, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        // SAFETY: the kernel reads no more than the slice's length.
        match unsafe { call(WRITE, [fd, bytes.as_ptr() as usize, bytes.len()]) } {
            Err(EINTR) => {}
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

pub fn send(socket: Fd, bytes: &[u8]) -> Result {
    // SAFETY: the kernel reads no more than the slice's length, and there is no address.
    unsafe { call(SENDTO, [socket, bytes.as_ptr() as usize, bytes.len(), MSG_NOSIGNAL]) }
}

/// Listens on the loopback, and returns the port too, since 0 asks for any.
pub fn listen(port: u16) -> Result<(Fd, u16)> {
    let mut address = [AF_INET as u16, port.to_be(), 127, 1 << 8, 0, 0, 0, 0];
    let (on, mut size) = (1u32, size_of_val(&address) as u32);
    // SAFETY: each pointer is to a local of the size that goes with it.
    unsafe {
        let socket = call(SOCKET, [AF_INET, SOCK_STREAM | SOCK_NONBLOCK])?;
        for [level, option] in [SO_REUSEADDR, TCP_NODELAY] {
            call(SETSOCKOPT, [socket, level, option, &raw const on as usize, size_of_val(&on)])?;
        }
        call(BIND, [socket, address.as_ptr() as usize, size as usize])?;
        call(LISTEN, [socket, 4096])?;
        call(GETSOCKNAME, [socket, address.as_mut_ptr() as usize, &raw mut size as usize])?;
        Ok((socket, u16::from_be(address[1])))
    }
}

pub fn accept(listener: Fd) -> Result<Fd> {
    // SAFETY: both pointers are null.
    unsafe { call(ACCEPT4, [listener, 0, 0, SOCK_NONBLOCK]) }
}

pub fn poll(watches: &mut [Watch]) -> Result {
    // SAFETY: the slice has the kernel's layout, and the other pointers are null.
    unsafe { call(PPOLL, [watches.as_mut_ptr() as usize, watches.len()]) }
}

pub fn stop_writing(socket: Fd) {
    // SAFETY: it takes no pointer.
    let _ = unsafe { call(SHUTDOWN, [socket, SHUT_WR]) };
}

pub fn close(fd: Fd) {
    // SAFETY: it takes no pointer.
    let _ = unsafe { call(CLOSE, [fd]) };
}

pub fn unlink(path: &CStr) {
    // SAFETY: the path ends in a NUL.
    let _ = unsafe { call(UNLINKAT, [AT_FDCWD as usize, path.as_ptr() as usize]) };
}

pub fn exit(status: usize) -> ! {
    loop {
        // SAFETY: it takes no pointer.
        let _ = unsafe { call(EXIT_GROUP, [status]) };
    }
}

#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn _start() -> ! {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rdi, rsp", "call {}", sym start);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x0, sp", "bl {}", sym start);
}

/// A new process's stack holds the number of its arguments, and then pointers to them.
unsafe extern "C" fn start(stack: &(usize, [*const c_char; 2])) -> ! {
    let (2, arguments) = *stack else { exit(2) };
    // SAFETY: the kernel has put both there, each with its NUL.
    let [program, port] = arguments.map(|argument| unsafe { CStr::from_ptr(argument) });
    exit(crate::main(program, port).err().unwrap_or(0))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(101)
}
