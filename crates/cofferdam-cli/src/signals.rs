//! Turns signals into the tokens that the library takes.

use std::sync::OnceLock;

use cofferdam::CancellationToken;
use tokio::signal::unix::{SignalKind, signal};

use crate::render;

/// What Ctrl-C, SIGTERM and SIGHUP ask for.
#[derive(Clone, Default)]
pub(crate) struct Signals {
    /// Any of them.
    pub(crate) cancel: CancellationToken,
    /// A Ctrl-C after that.
    pub(crate) hurry: CancellationToken,
}

static SIGNALS: OnceLock<Signals> = OnceLock::new();

/// Whether a signal has asked the process to stop. It installs no handler.
pub(crate) fn is_cancelled() -> bool {
    SIGNALS.get().is_some_and(|signals| signals.cancel.is_cancelled())
}

/// From the first call on, none of them ends the process.
pub(crate) fn listen() -> Signals {
    let start = || {
        let signals = Signals::default();
        let hangup = (!is_under_nohup()).then(SignalKind::hangup);
        for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
            let mut arrivals = signal(kind).expect("these signals can be caught");
            let (Signals { cancel, hurry }, is_ctrl_c) =
                (signals.clone(), kind == SignalKind::interrupt());
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    if is_ctrl_c && cancel.is_cancelled() {
                        hurry.cancel();
                    } else if is_ctrl_c {
                        render::progress_line("stopping; press Ctrl-C again to hurry");
                    }
                    cancel.cancel();
                }
            });
        }
        signals
    };
    SIGNALS.get_or_init(start).clone()
}

/// Whoever had SIGHUP ignored wants the run to outlive their terminal.
#[allow(unsafe_code)]
fn is_under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
