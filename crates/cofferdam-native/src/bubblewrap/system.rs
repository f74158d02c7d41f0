//! The part of the operating system that a sandbox sees.

use std::fs;
use std::path::Path;

use cofferdam_core::{IoContext, Mount, Result, SANDBOX_HOME};

use super::view::View;

const PROGRAMS: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/// `/etc` also holds keys, password hashes and exported tokens, so only these are shown.
const ETC_ENTRIES: [&str; 22] = [
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "gai.conf",
    "hosts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "resolv.conf",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// Folders in `/etc` that language runtimes link to, by the start of their names.
const ETC_PREFIXES: [&str; 5] = ["java", "mono", "perl", "php", "python3"];

pub(super) fn show(view: &mut View, scratch: &Path, uid: u32, gid: u32) -> Result<()> {
    for path in PROGRAMS {
        view.show_or_link(Path::new(path));
    }
    // Runtimes count processors here.
    view.show(Path::new("/sys/devices/system/cpu"));
    let etc = Path::new("/etc");
    for name in ETC_ENTRIES {
        view.show(&etc.join(name));
    }
    for entry in fs::read_dir(etc).doing("read", etc)?.flatten() {
        if ETC_PREFIXES.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
        {
            view.show(&entry.path());
        }
    }
    let accounts = [
        (
            "passwd",
            format!(
                "agent:x:{uid}:{gid}::{SANDBOX_HOME}:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"
            ),
        ),
        ("group", format!("agent:x:{gid}:\nnogroup:x:65534:\n")),
    ];
    for (name, content) in accounts {
        let file = scratch.join(name);
        fs::write(&file, content).doing("write", &file)?;
        view.mount(Mount::readonly(file, etc.join(name)));
    }
    Ok(())
}
