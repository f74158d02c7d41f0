//! A web server of a test's own. In the lab, `public.test`, `other.test` and `public.wild.test` have a
//! public address, `private.test` and `private.wild.test` a private one, and `loopback.test` the loopback.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use crate::support::{Project, output_of};

const CERTIFICATES: &str =
    "new='openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
    $new -subj /CN=authority -keyout ca.key -out ca.pem
    $new -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:public.test,DNS:private.test
    echo hello >hello";

/// A process that ends with the test.
pub struct Server(pub Child);

impl Server {
    /// Returns the first line that it prints, too.
    pub fn of_python(project: &Project, program: &str, folder: &Path) -> (Self, String) {
        let mut python = project.command("/usr/bin/python3");
        python
            .args(["-c", program])
            .current_dir(folder)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut server = Self(python.spawn().unwrap());
        let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (server, line)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and(self.0.wait());
    }
}

pub struct Web {
    pub folder: PathBuf,
    pub port: u16,
    pub tls_port: u16,
    _server: Server,
}

impl Web {
    /// Gives the project's sandboxes `PORT` and `TLS_PORT`, and its authority as `ca.pem`.
    pub fn start(project: &Project) -> Self {
        let folder = project.outside("web");
        std::fs::create_dir(&folder).unwrap();
        output_of(project.command("sh").args(["-ec", CERTIFICATES]).current_dir(&folder));
        let (server, ports) = Server::of_python(project, include_str!("web.py"), &folder);
        let (port, tls_port) = ports.split_once(' ').unwrap();
        project.write(".cofferdam/.env", format!("PORT={port}\nTLS_PORT={tls_port}\n"));
        project.sh("cp ../web/ca.pem .; git add ca.pem; git commit -qm Trust; echo .cofferdam >.git/info/exclude");
        Self {
            folder,
            port: port.parse().unwrap(),
            tls_port: tls_port.parse().unwrap(),
            _server: server,
        }
    }

    /// The requests since the last call.
    pub fn take_log(&self) -> String {
        let log = std::fs::read_to_string(self.folder.join("log")).unwrap_or_default();
        let _ = std::fs::remove_file(self.folder.join("log"));
        log.trim_end().to_owned()
    }
}
