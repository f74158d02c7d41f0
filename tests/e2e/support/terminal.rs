//! A program on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::{PATIENCE, POLL, wait_until};

pub struct Terminal {
    child: Child,
    master: Option<File>,
    screen: Vec<u8>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let master =
            pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        let size = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&terminal, size).unwrap();
        let [input, output] = [(); 2].map(|()| terminal.try_clone().unwrap());
        command.env("TERM", "xterm").stdin(input).stdout(output).stderr(terminal);
        Self { child: command.spawn().unwrap(), master: Some(master.into()), screen: Vec::new() }
    }

    /// All that has come since the last answer.
    pub fn screen(&mut self) -> String {
        let _ = self.master.as_ref().map(|mut master| master.read_to_end(&mut self.screen));
        String::from_utf8_lossy(&self.screen).into_owned()
    }

    #[track_caller]
    pub fn read_until(&mut self, wanted: &str) {
        let began = Instant::now();
        loop {
            let is_over = self.child.try_wait().unwrap().is_some() || began.elapsed() > PATIENCE;
            let screen = self.screen();
            if screen.contains(wanted) {
                return;
            }
            assert!(!is_over, "{wanted:?} never came:\n{}", screen.replace('\x1b', "␛"));
            std::thread::sleep(POLL);
        }
    }

    /// Waits for a question, and types.
    #[track_caller]
    pub fn answer(&mut self, question: &str, keys: &str) {
        self.read_until(question);
        self.screen.clear();
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for a shell, and has it run a line. Returns what that prints.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        wait_until("the terminal is raw", || {
            self.is_raw() || self.child.try_wait().unwrap().is_some()
        });
        self.answer("", &format!("echo \"<$({line})>\"-$((1 + 1))\r"));
        self.read_until(">-2");
        let screen = self.screen();
        let (before, _) = screen.rsplit_once(">-2").unwrap();
        before.rsplit_once('<').unwrap().1.replace('\r', "")
    }

    pub fn resize(&self, ws_row: u16, ws_col: u16) {
        let size = Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(self.master.as_ref().unwrap(), size).unwrap();
    }

    pub fn is_raw(&self) -> bool {
        let modes = tcgetattr(self.master.as_ref().unwrap()).unwrap().local_modes;
        !modes.contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// As when its window is closed.
    pub fn hang_up(&mut self) {
        self.master = None;
    }

    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        wait_until("the program on the terminal exits", || {
            self.screen();
            self.child.try_wait().unwrap().is_some()
        });
        // Shown only if the test fails.
        println!("{}", self.screen().replace('\x1b', "␛"));
        assert!(self.master.is_none() || !self.is_raw(), "the terminal was left raw");
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
