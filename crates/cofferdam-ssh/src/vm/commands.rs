//! A provisioner made of two shell commands.

use std::fs;
use std::path::{Path, PathBuf};

use cofferdam_core::runner::quote;
use cofferdam_core::{Error, ErrorKind, Result, async_trait, read_text};
use serde::Deserialize;

use super::{Order, Provisioner, Rented, local};
use crate::Host;

const GIBIL_CREATE: &str = r#"gibil create --json --name "$COFFERDAM_VM_NAME" --ttl "$COFFERDAM_VM_TTL" ${COFFERDAM_VM_SERVER_TYPE:+--server-type "$COFFERDAM_VM_SERVER_TYPE"} ${COFFERDAM_VM_LOCATION:+--location "$COFFERDAM_VM_LOCATION"} ${COFFERDAM_VM_REPO:+--repo "$COFFERDAM_VM_REPO"}"#;
const GIBIL_DESTROY: &str = r#"gibil destroy "$COFFERDAM_VM_NAME" --json"#;

/// Any VM tool, through a command that makes a machine and prints JSON, and one that deletes it.
///
/// Both run on the host, at the top of the checkout. `docs/vms.md` lists the variables that they get
/// and the fields that the first may print.
///
/// ```
/// use cofferdam_ssh::{Commands, Vm};
///
/// let sandbox = Vm::new(Commands::new(
///     r#"my-vm up "$COFFERDAM_VM_NAME" --key "$COFFERDAM_VM_PUBLIC_KEY" --json"#,
///     r#"my-vm down "$COFFERDAM_VM_NAME""#,
/// ));
/// ```
#[derive(Debug, Clone)]
pub struct Commands {
    name: &'static str,
    create: String,
    destroy: String,
    ready: Option<String>,
    user: String,
    identity_file: Option<PathBuf>,
    variables: Vec<(&'static str, String)>,
}

/// What the create command prints.
#[derive(Debug, PartialEq, Deserialize)]
struct Answer {
    address: Option<String>,
    ip: Option<String>,
    port: Option<u16>,
    identity_file: Option<PathBuf>,
    host_key: Option<String>,
}

impl Commands {
    /// A provisioner from its two commands.
    pub fn new(create: impl Into<String>, destroy: impl Into<String>) -> Self {
        Self {
            name: "vm",
            create: create.into(),
            destroy: destroy.into(),
            ready: None,
            user: "root".to_owned(),
            identity_file: None,
            variables: Vec::new(),
        }
    }

    /// The `gibil` command, as its documentation describes it. It has not been run against the real tool.
    pub fn gibil() -> Self {
        Self { name: "gibil", ..Self::new(GIBIL_CREATE, GIBIL_DESTROY) }
            .identity_file("~/.gibil/keys/{name}")
            .ready("test -e /root/.gibil-ready")
    }

    /// Sets a command for the machine that succeeds once its own set-up has ended.
    #[must_use]
    pub fn ready(mut self, command: impl Into<String>) -> Self {
        self.ready = Some(command.into());
        self
    }

    /// Sets who logs in. The default is root.
    #[must_use]
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = user.into();
        self
    }

    /// Logs in with this key, or with the one in this folder, in place of a fresh one. `{name}`
    /// stands for the machine's name.
    #[must_use]
    pub fn identity_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.identity_file = Some(path.into());
        self
    }

    /// Sets `COFFERDAM_VM_SERVER_TYPE` for the commands.
    #[must_use]
    pub fn server_type(self, server_type: impl Into<String>) -> Self {
        self.variable("SERVER_TYPE", server_type)
    }

    /// Sets `COFFERDAM_VM_LOCATION` for the commands.
    #[must_use]
    pub fn location(self, location: impl Into<String>) -> Self {
        self.variable("LOCATION", location)
    }

    /// Sets `COFFERDAM_VM_REPO` for the commands.
    #[must_use]
    pub fn repo(self, url: impl Into<String>) -> Self {
        self.variable("REPO", url)
    }

    fn variable(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// Shell that gives a command its folder and its variables.
    fn preamble(&self, order: &Order) -> String {
        let lifetime = order.deadline.duration_since(order.placed_at).unwrap_or_default();
        let standard = [
            ("ID", order.id.to_string()),
            ("NAME", order.name()),
            ("TTL", format!("{}m", lifetime.as_secs().div_ceil(60))),
            ("JSON", answer_file(order).to_string_lossy().into_owned()),
        ];
        let exports = standard
            .iter()
            .chain(&self.variables)
            .map(|(name, value)| format!("export COFFERDAM_VM_{name}={}\n", quote(value)));
        let checkout = quote(&order.project.checkout.to_string_lossy());
        format!("cd {checkout} || cd /\n{}", exports.collect::<String>())
    }

    fn key_for(&self, order: &Order, printed: Option<PathBuf>) -> Result<Option<PathBuf>> {
        let Some(path) = printed.or(self.identity_file.clone()) else { return Ok(None) };
        let path = PathBuf::from(path.to_string_lossy().replace("{name}", &order.name()));
        let path = match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => order.project.checkout.join(path),
        };
        let inside = fs::read_dir(&path).into_iter().flatten().flatten().map(|file| file.path());
        let found = inside.chain([path.clone()]).find(|file| is_private_key(file, &path));
        found.map(Some).ok_or_else(|| {
            let message = format!("{}: there is no private key at {}", self.name, path.display());
            Error::new(ErrorKind::Sandbox, message).with_hint("correct `identity_file`")
        })
    }
}

/// A file that was named outright need only exist.
fn is_private_key(file: &Path, named: &Path) -> bool {
    file.is_file()
        && (file == named || read_text(file).is_ok_and(|text| text.contains("PRIVATE KEY")))
}

/// It exists only once the create command has succeeded.
fn answer_file(order: &Order) -> PathBuf {
    order.folder.join("created.json")
}

/// The last object that starts a line and has an address: tools print progress too.
fn parse(printed: &str) -> Option<Answer> {
    let starts = printed.rmatch_indices('{').map(|(at, _)| at);
    starts.filter(|&at| at == 0 || printed[..at].ends_with('\n')).find_map(|at| {
        let answer = Answer::deserialize(&mut serde_json::Deserializer::from_str(&printed[at..]));
        answer.ok().filter(|answer| answer.address.is_some() || answer.ip.is_some())
    })
}

#[async_trait]
impl Provisioner for Commands {
    fn name(&self) -> &str {
        self.name
    }

    async fn check(&self) -> Result<()> {
        if self.create.trim().is_empty() || self.destroy.trim().is_empty() {
            return Err(Error::new(ErrorKind::Config, "vm: `create` or `destroy` is not set")
                .with_hint("give both commands under [sandbox]; docs/vms.md has an example"));
        }
        if self.name == "gibil" && which::which("gibil").is_err() {
            return Err(Error::new(ErrorKind::Sandbox, "gibil is not installed")
                .with_hint("npm install -g gibil, then gibil init"));
        }
        Host::from(format!("{}@machine", self.user)).destination().map(drop)
    }

    fn has_root(&self) -> bool {
        self.user == "root"
    }

    async fn create(&self, order: &Order) -> Result<Rented> {
        let script = format!(
            "{}export COFFERDAM_VM_PUBLIC_KEY={}\n{}",
            self.preamble(order),
            quote(&order.client_key().public()?),
            format_args!("create={}\n{}", quote(&self.create), include_str!("create.sh")),
        );
        order.project.report(&format!("making the machine {}", order.name()));
        let log = order.folder.join("create.log");
        local::run_logged("create", &script, &log, &order.project).await.map_err(|error| {
            let Some(name) = &order.chosen_name else { return error };
            error.with_hint(format!(
                "the name {name} may be another machine's, so nothing was deleted: look for a half-made one"
            ))
        })?;
        let answer = parse(read_text(&answer_file(order))?.trim_start()).ok_or_else(|| {
            Error::new(ErrorKind::Sandbox, "the create command printed no JSON with an address")
                .with_hint(r#"have it print an object such as {"ip": "192.0.2.7", "port": 22}"#)
        })?;
        let name = answer.address.or(answer.ip).unwrap_or_default();
        let name =
            if name.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{name}]") } else { name };
        let port = answer.port.map(|port| format!(":{port}")).unwrap_or_default();
        let address = format!("{}@{name}{port}", self.user);
        Host::from(&address).destination()?;
        let waiting = self.ready.iter().map(|ready| {
            let ready = quote(ready);
            format!("echo waiting for its set-up\nuntil sh -c {ready} >/dev/null 2>&1; do sleep 1; done\n")
        });
        Ok(Rented {
            address,
            identity_file: self.key_for(order, answer.identity_file)?,
            host_key: answer.host_key,
            set_up: waiting.collect::<String>() + &order.install_script(&[]),
            price: None,
        })
    }

    fn destroy_script(&self, order: &Order) -> String {
        let script = match order.chosen_name {
            Some(_) => include_str!("destroy_named.sh"),
            None => r#"sh -c "$destroy" >/dev/null"#,
        };
        format!("{}destroy={}\n{script}", self.preamble(order), quote(&self.destroy))
    }

    fn settings(&self) -> serde_json::Value {
        match self.name {
            "vm" => {
                serde_json::json!({"kind": "vm", "create": self.create, "destroy": self.destroy})
            }
            preset => serde_json::json!({ "kind": preset }),
        }
    }

    fn inputs(&self) -> Vec<PathBuf> {
        local::files_named_in([&self.create, &self.destroy])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn output_with_no_address_is_no_answer() {
        for printed in ["", "192.0.2.7", r#"{"name": "a"}"#, r#"{"ip": 7}"#, r#"{"ip": "a""#] {
            assert_eq!(parse(printed), None, "{printed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_answer_is_found_among_progress(
            before in r#"([a-z{}" ]{0,9}\n|\{"step": 1\}\n){0,4}"#,
            after in r#"(\n[a-z{}" ]{0,9}){0,3}"#,
            ip in "[0-9.]{1,15}",
            is_pretty in any::<bool>(),
        ) {
            let answer = serde_json::json!({"ip": ip, "owner": {"ip": "another"}});
            let answer = if is_pretty { format!("{answer:#}") } else { answer.to_string() };
            prop_assert_eq!(parse(&format!("{before}{answer}{after}")).unwrap().ip, Some(ip));
        }
    }
}
