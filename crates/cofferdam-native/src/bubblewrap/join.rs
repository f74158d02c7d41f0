//! Moves a new process into a running sandbox, between its `fork` and its `exec`.
//!
//! `nsenter` cannot do this: it joins one namespace at a time, and bubblewrap's mounts belong to
//! the parent of the sandbox's user namespace. `setns` on a pidfd joins all of them at once.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Pid, WaitOptions};
use rustix::thread::{self, ThreadNameSpaceType as Namespace};

/// Makes `command` start in `dir`, in the namespaces of the process behind the pidfd `sandbox`.
pub(super) fn enter(
    command: &mut tokio::process::Command,
    sandbox: Arc<OwnedFd>,
    has_own_network: bool,
    dir: &Path,
) -> io::Result<()> {
    let dir = CString::new(dir.as_os_str().as_bytes())?;
    // SAFETY: the closure only makes system calls. It allocates nothing and takes no lock.
    unsafe { command.pre_exec(move || step_inside(&sandbox, has_own_network, &dir)) };
    Ok(())
}

fn step_inside(sandbox: &OwnedFd, has_own_network: bool, dir: &CStr) -> io::Result<()> {
    process::setsid()?;
    let mut namespaces = Namespace::USER
        | Namespace::MOUNT
        | Namespace::PROCESS_ID
        | Namespace::INTER_PROCESS_COMMUNICATION
        | Namespace::HOST_NAME_AND_NIS_DOMAIN_NAME;
    // Joining the host's own would be refused.
    namespaces.set(Namespace::NETWORK, has_own_network);
    thread::move_into_thread_name_spaces(sandbox.as_fd(), namespaces)?;
    // Until its exec, the child holds a copy of Cofferdam's memory where the agent can see it.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    thread::set_no_new_privs(true)?;
    // Joining grants every capability. The exec drops them, since the user inside is not root,
    // and this empties the bounding set too. The kernel refuses the first number past its last.
    for capability in 0.. {
        // SAFETY: this form of prctl takes no pointer.
        if unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability as libc::c_ulong, 0, 0, 0) } != 0
        {
            break;
        }
    }
    process::chdir(dir)?;
    close_from(3, libc::CLOSE_RANGE_CLOEXEC)?;

    // Only children enter a PID namespace, so this process stays outside to pass on the status.
    // SAFETY: this process has one thread, and both sides go on with system calls only.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        // Its own session, so that no `kill 0` inside reaches the process that waits for it.
        0 => Ok(process::setsid().map(drop)?),
        child => relay_status(child),
    }
}

fn relay_status(child: libc::pid_t) -> ! {
    let _ = close_from(0, 0);
    let status = loop {
        match process::waitpid(Pid::from_raw(child), WaitOptions::empty()) {
            Err(Errno::INTR) => {}
            Ok(Some((_, status))) => {
                break status
                    .exit_status()
                    .or(status.terminating_signal().map(|signal| 128 + signal));
            }
            _ => break None,
        }
    };
    // SAFETY: `_exit` runs none of the parent's exit handlers.
    unsafe { libc::_exit(status.unwrap_or(255)) }
}

fn close_from(first: libc::c_uint, flags: libc::c_uint) -> io::Result<()> {
    // SAFETY: it takes no pointer, and the forked process uses no descriptor that it closes.
    match unsafe { libc::syscall(libc::SYS_close_range, first, libc::c_uint::MAX, flags) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
