//! The script, with a clock that only `sleep` moves and with stand-ins for all that it runs.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use cofferdam_core::Project;
use tempfile::TempDir;

use super::*;

const DEADLINE: u64 = 1000;
/// Succeeds from the `$2`th call with the name `$1`.
const HELPERS: &str = r#"cd "$SCENE"
from_try() { echo >>"tries.$1"; [ "$(wc -l <"tries.$1")" -ge "$2" ]; }
pass() { echo $(($(cat clock) + $1)) >clock.new; mv clock.new clock; }
answer() { sed -n 's/^marker=\([^ ]*\).*/\1/p' machine/rescue; echo "work$TOKEN"; }
"#;

struct Scene {
    root: TempDir,
    order: Order,
}

impl Scene {
    /// A machine that answers once it has been switched on.
    fn at(time: u64) -> Self {
        let root = tempfile::tempdir().unwrap();
        let order = Order {
            id: RunId::generate(),
            chosen_name: None,
            placed_at: SystemTime::UNIX_EPOCH,
            deadline: SystemTime::UNIX_EPOCH + Duration::from_secs(DEADLINE),
            folder: root.path().join("machine"),
            project: Project::new("/"),
        };
        order.file_with(serde_json::Value::Null).unwrap();
        let rented = Rented { address: "machine.invalid".to_owned(), ..Rented::default() };
        order.note_delivery(&rented).unwrap();
        let [file, partial_file] = ["rescued", "partial"].map(|name| root.path().join(name));
        let rescue = Rescue { script: String::new(), file, partial_file, max_bytes: 1 << 20 };
        instruct(&order, &rented, &rescue, &Env::from_iter([("TOKEN", "secret")])).unwrap();
        order.write(SCRIPT, include_str!("../reaper.sh")).unwrap();
        fs::write(root.path().join("clock"), time.to_string()).unwrap();
        Self { root, order }
            .with("date", "cat clock")
            .with("sleep", "pass $1; /bin/sleep 0.01")
            .with("sync", "")
            .with("ssh", "[ -e on ] || exit 255; answer")
            .with("machine/wake.sh", "touch on")
            .with("machine/destroy.sh", "cp clock deleted")
    }

    fn with(self, program: &str, script: &str) -> Self {
        let path = self.root.path().join(program);
        fs::write(&path, format!("#!/bin/sh\n{HELPERS}{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn run(&self, mode: &str) -> bool {
        let last_call = self.order.deadline - Duration::from_secs(10);
        let mut sh = std::process::Command::new("/bin/sh");
        sh.args(arguments(mode, &self.order, last_call)).env("SCENE", self.root.path());
        sh.env("PATH", format!("{}:/usr/bin:/bin", self.root.path().display()));
        sh.env("TOKEN", "secret").output().unwrap().status.success()
    }

    fn read(&self, name: &str) -> Option<String> {
        Some(fs::read_to_string(self.root.path().join(name)).ok()?.trim().to_owned())
    }

    #[track_caller]
    fn assert_fetched_and_deleted(&self) {
        assert!(self.run("watch"));
        assert_eq!(self.read("rescued").as_deref(), Some("work"));
        assert!(self.read("deleted").is_some() && !self.order.folder.exists());
    }
}

#[test]
fn ssh_does_not_get_the_token() {
    Scene::at(0).with("ssh", "answer").assert_fetched_and_deleted();
}

#[test]
fn a_kept_machine_is_fetched_at_the_last_call_and_stays_until_its_deadline() {
    let scene = Scene::at(DEADLINE - 40).with("ssh", "cp clock asked; answer");
    keep(&scene.order).unwrap();
    scene.assert_fetched_and_deleted();
    let time = |name| scene.read(name).unwrap().parse::<u64>().unwrap();
    assert!(time("asked") >= DEADLINE - 10 && time("deleted") >= DEADLINE);
}

#[test]
fn a_machine_is_switched_on_however_soon_after_its_deadline_the_host_wakes() {
    Scene::at(DEADLINE + 5).assert_fetched_and_deleted();
}

#[test]
fn time_that_the_host_spends_offline_or_asleep_is_not_counted() {
    Scene::at(DEADLINE + 100)
        .with("machine/wake.sh", "pass 200000; from_try wake 12 && touch on")
        .with("ssh", "[ -e on ] && from_try ssh 3 || exit 255; answer")
        .with("machine/destroy.sh", "pass 200000; from_try destroy 3 && cp clock deleted")
        .assert_fetched_and_deleted();
}

#[test]
fn a_transfer_that_the_power_off_cuts_short_is_repeated() {
    Scene::at(DEADLINE).with("ssh", "answer; [ -e on ] || exit 255").assert_fetched_and_deleted();
}

#[test]
fn a_machine_that_never_answers_or_is_gone_is_given_up_but_not_one_that_was_never_woken() {
    for (wake, is_given_up) in [("", true), ("exit 3", true), ("exit 1", false)] {
        let scene = Scene::at(DEADLINE).with("machine/wake.sh", wake);
        assert_eq!(scene.run("rescue"), is_given_up, "{wake}");
        assert!(scene.order.folder.join(INSTRUCTIONS).exists());
    }
}
