//! The system calls that a sandbox may make.
//!
//! Podman's own profile lets any process make namespaces, which opens much of the kernel to it. This
//! one allows what programs ordinarily need, and nothing that Docker's default refuses.

use serde_json::{Value, json};

/// By purpose. Names that a processor lacks are ignored by the runtime.
const ORDINARY: [&str; 16] = [
    // Opening, reading and writing
    "open openat openat2 creat close close_range dup dup2 dup3 fcntl fcntl64 flock ioctl lseek _llseek \
     read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 pipe pipe2 memfd_create",
    // Moving data and making it last
    "sendfile sendfile64 splice tee vmsplice copy_file_range readahead fadvise64 fadvise64_64 fallocate \
     truncate truncate64 ftruncate ftruncate64 fsync fdatasync sync syncfs sync_file_range",
    // Names
    "getcwd chdir fchdir getdents getdents64 mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat \
     readlink readlinkat rename renameat renameat2 unlink unlinkat name_to_handle_at",
    // What is known about a file
    "access faccessat faccessat2 stat stat64 lstat lstat64 fstat fstat64 newfstatat fstatat64 statx \
     statfs statfs64 fstatfs fstatfs64 getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr",
    // Changing that
    "umask chmod fchmod fchmodat fchmodat2 chown chown32 lchown lchown32 fchown fchown32 fchownat utime utimes \
     futimesat utimensat utimensat_time64 setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr",
    // Waiting for events
    "select _newselect pselect6 pselect6_time64 poll ppoll ppoll_time64 epoll_create epoll_create1 epoll_ctl \
     epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch \
     inotify_rm_watch io_setup io_submit io_getevents io_cancel io_destroy",
    // Memory
    "brk mmap mmap2 mremap munmap mprotect madvise mincore msync mlock mlock2 mlockall munlock munlockall \
     membarrier mseal map_shadow_stack pkey_alloc pkey_free pkey_mprotect",
    // Processes
    "fork vfork execve execveat exit exit_group wait4 waitid waitpid getpid getppid gettid getsid setsid \
     getpgid getpgrp setpgid pidfd_open prctl getrlimit ugetrlimit setrlimit prlimit64 getrusage times",
    // Threads
    "futex futex_time64 futex_waitv set_tid_address set_robust_list get_robust_list set_thread_area get_thread_area rseq",
    // Scheduling
    "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler \
     sched_setscheduler sched_getattr sched_setattr sched_get_priority_min sched_get_priority_max \
     sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set getcpu",
    // Signals
    "kill tkill tgkill pidfd_send_signal pause alarm sigaltstack signalfd signalfd4 sigprocmask sigreturn \
     rt_sigaction rt_sigprocmask rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 \
     rt_sigqueueinfo rt_tgsigqueueinfo rt_sigreturn restart_syscall",
    // Time
    "time gettimeofday nanosleep clock_gettime clock_gettime64 clock_getres clock_getres_time64 clock_nanosleep \
     clock_nanosleep_time64 adjtimex getitimer setitimer timer_create timer_delete timer_getoverrun timer_gettime \
     timer_gettime64 timer_settime timer_settime64 timerfd_create timerfd_gettime timerfd_gettime64 \
     timerfd_settime timerfd_settime64",
    // Who the process is, and confining it further
    "getuid getuid32 geteuid geteuid32 getresuid getresuid32 getgid getgid32 getegid getegid32 getresgid \
     getresgid32 getgroups getgroups32 setuid setuid32 setreuid setreuid32 setresuid setresuid32 setfsuid \
     setfsuid32 setgid setgid32 setregid setregid32 setresgid setresgid32 setfsgid setfsgid32 setgroups \
     setgroups32 capget capset seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    // Sockets, once made
    "socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt \
     send sendto sendmsg sendmmsg recv recvfrom recvmsg recvmmsg recvmmsg_time64",
    // System V and POSIX communication, as databases use it
    "ipc shmget shmat shmdt shmctl semget semop semtimedop semtimedop_time64 semctl msgget msgsnd msgrcv msgctl \
     mq_open mq_unlink mq_notify mq_getsetattr mq_timedsend mq_timedreceive",
    // The machine, and debuggers
    "uname sysinfo getrandom ptrace process_vm_readv process_vm_writev",
];

const BY_PROCESSOR: [(&[&str], &str); 2] = [
    (&["amd64"], "arch_prctl modify_ldt"),
    (&["arm", "arm64"], "arm_fadvise64_64 arm_sync_file_range cacheflush set_tls"),
];

/// Allowed only in a container that was given the capability.
const BY_CAPABILITY: [(&str, &str); 6] = [
    (
        "CAP_SYS_ADMIN",
        "clone clone3 unshare setns mount umount umount2 sethostname fsopen fsconfig fsmount move_mount open_tree mount_setattr bpf perf_event_open",
    ),
    ("CAP_SYS_CHROOT", "chroot"),
    ("CAP_SYS_PTRACE", "kcmp pidfd_getfd process_madvise"),
    ("CAP_SYS_NICE", "get_mempolicy set_mempolicy mbind"),
    ("CAP_BPF", "bpf"),
    ("CAP_PERFMON", "perf_event_open"),
];

/// `AF_UNIX`, `AF_INET`, `AF_INET6`, `AF_NETLINK` and `AF_PACKET`.
const SOCKET_FAMILIES: [u64; 5] = [1, 2, 10, 16, 17];
/// `PER_LINUX`, `PER_LINUX32`, and asking which it is.
const PERSONALITIES: [u64; 3] = [0, 8, 0xffff_ffff];
/// Every `CLONE_NEW*` flag that `clone` takes.
const NEW_NAMESPACES: u64 = 0x7e02_0000;
const ENOSYS: u32 = 38;

pub(crate) fn profile() -> Value {
    let allow = |names: &str, mut rule: Value| {
        rule["names"] = names.split_whitespace().collect();
        rule["action"] = "SCMP_ACT_ALLOW".into();
        rule
    };
    let first_is =
        |value: u64| json!({"args": [{"index": 0, "value": value, "op": "SCMP_CMP_EQ"}]});
    let unless_admin = json!({"caps": ["CAP_SYS_ADMIN"]});
    let no_namespaces =
        json!([{"index": 0, "value": NEW_NAMESPACES, "valueTwo": 0, "op": "SCMP_CMP_MASKED_EQ"}]);

    let mut rules = vec![allow(&ORDINARY.join(" "), json!({}))];
    rules.extend(
        BY_PROCESSOR.map(|(arches, names)| allow(names, json!({"includes": {"arches": arches}}))),
    );
    rules.extend(
        BY_CAPABILITY
            .map(|(capability, names)| allow(names, json!({"includes": {"caps": [capability]}}))),
    );
    rules.extend(SOCKET_FAMILIES.map(|family| allow("socket", first_is(family))));
    rules.extend(PERSONALITIES.map(|personality| allow("personality", first_is(personality))));
    rules.push(allow("clone", json!({"args": no_namespaces, "excludes": unless_admin})));
    json!({
        "defaultAction": "SCMP_ACT_ERRNO",
        // For a call that is newer than the host's libseccomp, only this answer makes libc use the older one.
        "defaultErrnoRet": ENOSYS,
        "archMap": [
            {"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]},
            {"architecture": "SCMP_ARCH_AARCH64", "subArchitectures": ["SCMP_ARCH_ARM"]},
        ],
        "syscalls": rules,
    })
}
