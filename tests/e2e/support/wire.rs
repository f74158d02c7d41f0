use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::net::{Shutdown, shutdown};

use super::{Sandbox, cluster};

struct Connection {
    near: OwnedFd,
    is_stalled: Arc<AtomicBool>,
}

/// What becomes of a new connection.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Newcomers {
    #[default]
    Pass,
    BeDropped,
    Stall,
}

/// A way to one of the lab's servers that the test can cut or stall.
#[derive(Clone, Default)]
pub struct Wire {
    pub port: u16,
    connections: Arc<Mutex<Vec<Connection>>>,
    newcomers: Arc<Mutex<Newcomers>>,
}

impl Wire {
    pub fn to(server: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire = Self { port: listener.local_addr().unwrap().port(), ..Self::default() };
        let ends = move || {
            let ends = [listener.accept().unwrap().0, TcpStream::connect(server).unwrap()];
            ends.map(|end| end.set_nodelay(true).map(|()| end.into()).unwrap())
        };
        wire.serve(ends)
    }

    pub fn from_socket(socket: &Path, server: PathBuf) -> Self {
        let listener = UnixListener::bind(socket).unwrap();
        let ends = move || [listener.accept().unwrap().0, UnixStream::connect(&server).unwrap()];
        Self::default().serve(move || ends().map(OwnedFd::from))
    }

    pub fn to_sshd() -> Self {
        Self::to("127.0.0.1:2222")
    }

    /// To sshd, or to the cluster.
    pub fn to_the_machine_of(sandbox: Sandbox) -> Self {
        if sandbox == Sandbox::Kubernetes { Self::to(cluster::API_SERVER) } else { Self::to_sshd() }
    }

    /// The settings that lead through it to the cluster, or to sshd with the host's key known under this port.
    pub fn settings(&self, project: &super::Project) -> String {
        if project.sandbox == Sandbox::Kubernetes {
            let (login, server) =
                (cluster::developer(), cluster::API_SERVER.trim_end_matches(":443"));
            let direct = std::fs::read_to_string(&login).unwrap();
            project.write(
                "../wired.conf",
                direct.replace(server, &format!("127.0.0.1:{}", self.port)),
            );
            return project.sandbox.settings().replace(login.to_str().unwrap(), "../wired.conf");
        }
        let known = std::fs::read_to_string(super::lab().unwrap().join("known_hosts")).unwrap();
        project.write("../known hosts", known.replace(":2222", &format!(":{}", self.port)));
        format!("hosts = '127.0.0.1:{}'\nknown_hosts = '../known hosts'", self.port)
    }

    fn serve(self, next_ends: impl Fn() -> [OwnedFd; 2] + Send + 'static) -> Self {
        let wire = self.clone();
        std::thread::spawn(move || {
            loop {
                let ([near, far], fate) = (next_ends(), *wire.newcomers.lock().unwrap());
                if fate == Newcomers::BeDropped {
                    continue;
                }
                let is_stalled = Arc::new(AtomicBool::new(fate == Newcomers::Stall));
                for ends in [[&near, &far], [&far, &near]] {
                    let ([from, to], is_stalled) =
                        (ends.map(|end| end.try_clone().unwrap().into()), is_stalled.clone());
                    std::thread::spawn(move || pump(from, to, &is_stalled));
                }
                wire.connections.lock().unwrap().push(Connection { near, is_stalled });
            }
        });
        self
    }

    /// The open connections pass nothing more, and stay open.
    pub fn stall(&self) {
        for connection in self.connections.lock().unwrap().iter() {
            connection.is_stalled.store(true, Ordering::SeqCst);
        }
    }

    /// Both ends of each open connection see it close.
    pub fn cut(&self) {
        for connection in self.connections.lock().unwrap().iter() {
            connection.is_stalled.store(false, Ordering::SeqCst);
            let _ = shutdown(&connection.near, Shutdown::Both);
        }
    }

    pub fn connections(&self) -> usize {
        self.connections.lock().unwrap().len()
    }

    pub fn let_newcomers(&self, newcomers: Newcomers) {
        *self.newcomers.lock().unwrap() = newcomers;
    }
}

fn pump(mut from: File, mut to: File, is_stalled: &AtomicBool) {
    let (mut bytes, is_stalled) = (vec![0; 1 << 16], || is_stalled.load(Ordering::SeqCst));
    while let Ok(count @ 1..) = from.read(&mut bytes)
        && (is_stalled() || to.write_all(&bytes[..count]).is_ok())
    {}
    // The other end of a stalled link does not hear that this one has closed.
    while is_stalled() {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    let _ = shutdown(&to, Shutdown::Write);
}
