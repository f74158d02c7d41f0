//! Which of the cluster's own servers a pod can connect to.

use std::collections::BTreeSet;
use std::time::Duration;

use cofferdam_core::hosted::start_script;
use cofferdam_core::runner::words;
use cofferdam_core::{Error, ErrorKind, Process, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;

use crate::exec::Exec;

const DEADLINE: Duration = Duration::from_secs(60);

/// What `probe.sh` has printed.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    targets: Option<usize>,
    begun: usize,
    failed: usize,
    answered: usize,
    /// As `HOST:PORT`.
    pub(crate) reached: BTreeSet<String>,
}

/// Gives up on the attempts that have had no answer for `silence`.
pub(crate) async fn run(exec: &Exec, silence: Duration) -> Result<Tally> {
    let server = &exec.cluster.login.config.cluster_url;
    let is_local =
        |host: &&str| host.starts_with("127.") || ["localhost", "[::1]", "0.0.0.0"].contains(host);
    let target = server.host().filter(|host| !is_local(host));
    let target = target.map(|host| format!("{host}:{}", server.port_u16().unwrap_or(443)));
    let script = format!("set -- {}\n{}", words(target.as_slice()), include_str!("probe.sh"));
    let Process { stdin, stdout, exit, .. } = start_script(exec, &script).await?;
    let (mut stdin, mut lines) = (Some(stdin), BufReader::new(stdout).lines());
    let mut tally = Tally::default();
    while !tally.is_complete() {
        // Silence counts only once all have begun: on a busy node that can take seconds.
        let is_listening = stdin.is_some() && tally.have_all_begun();
        match timeout(if is_listening { silence } else { DEADLINE }, lines.next_line()).await {
            Ok(Ok(Some(line))) => tally.count(&line),
            // The silence may have been the way here, so the script is ended and read to its end.
            Err(_) if is_listening => stdin = None,
            Err(_) => {
                return Err(exec.cluster.unreachable("test a pod's network", "it did not answer"));
            }
            Ok(_) => {
                exit.await?;
                return if tally.have_all_begun() { Ok(tally) } else { Err(lacks_git()) };
            }
        }
    }
    Ok(tally)
}

impl Tally {
    fn count(&mut self, line: &str) {
        self.targets = self.targets.or_else(|| line.strip_prefix("targets ")?.parse().ok());
        self.begun += usize::from(line.contains("built-in: git ls-remote"));
        self.failed += usize::from(
            line.contains("unable to connect to") || line.contains("unable to look up"),
        );
        if let Some((_, request)) = line.split_once("git-upload-pack /") {
            let host = request.split(r"\0").find_map(|part| part.strip_prefix("host="));
            self.reached.insert(host.unwrap_or("a server").to_owned());
            self.answered += 1;
        }
    }

    fn have_all_begun(&self) -> bool {
        self.targets.is_some_and(|targets| self.begun >= targets)
    }

    /// Whether none was only silent.
    pub(crate) fn is_complete(&self) -> bool {
        self.targets.is_some_and(|targets| self.failed + self.answered >= targets)
    }

    pub(crate) fn has_reached_a_name_server(&self) -> bool {
        self.reached.iter().any(|target| target.ends_with(":53"))
    }
}

fn lacks_git() -> Error {
    Error::new(ErrorKind::Image, "the image has no git")
        .with_hint("set `image` to one that has sh, git and tar")
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BEGUN: &str = "10:00:00.1 git.c:460   trace: built-in: git ls-remote git://x/";

    pub(crate) fn having_reached(targets: &[&str]) -> Tally {
        let mut tally = Tally::default();
        for target in targets {
            tally.count(&format!(
                r"pkt-line.c:80  packet:  git> git-upload-pack /\0host={target}\0\0version=2\0"
            ));
        }
        tally
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_connection_is_never_lost_among_other_lines(
            others in prop::collection::vec(prop::sample::select(&[BEGUN, "fatal: unable to connect to x:", "", "é"][..]), 0..6),
            target in r"(10\.0\.0\.[0-9]|\[fd00::a\]|api\.test):(53|443)",
        ) {
            let mut tally = having_reached(&[&target]);
            tally.count("targets 3");
            others.iter().for_each(|line| tally.count(line));
            let failures = others.iter().filter(|line| line.starts_with("fatal")).count();
            prop_assert_eq!(tally.is_complete(), failures >= 2);
            prop_assert_eq!(tally.reached, BTreeSet::from([target]));
        }
    }
}
