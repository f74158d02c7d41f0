//! The gateway's relay: where it runs, how it is made, and what happens when it is meddled with.

use std::sync::Arc;

use cofferdam::{CommandAgent, Egress, Env, ErrorKind, Mount, Provider, Repo, Result, RunId};
use cofferdam_core::TOOLCHAIN_IMAGE;
use cofferdam_core::runner::{Runner, exports};
use cofferdam_core::{Capabilities, Machine, SandboxSpec, async_trait};
use cofferdam_docker::Docker;
use cofferdam_gateway::{Gateway, KeyRules, Span};

use super::web::Web;
use crate::support::{BASE_IMAGE, Project, Sandbox, WORK, assert_contains, build_image};

const FIND_RELAY: &str = "relay=$(pgrep -f '^./.cofferdam-relay')";
const FETCH: &str = r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf "GET http://public.test:$PORT/hello HTTP/1.0\r\n\r\n" >&3; tail -n 1 <&3'"#;

test_on! { confined: a_relay_that_is_killed_comes_back_on_its_port }
test_on! { kubernetes: a_relay_that_is_killed_comes_back_on_its_port }

fn a_relay_that_is_killed_comes_back_on_its_port(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let _web = Web::start(&project);
    let task = format!(
        "{FIND_RELAY}; kill -9 $relay; until {FETCH} 2>/dev/null | grep hello; do sleep 0.02; done"
    );
    assert_eq!(project.run(&[&task]).reply(), "hello");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_malformed_frame_fails_the_run_and_its_work_is_kept() {
    let project = Project::new(Sandbox::Native);
    let task = format!("{WORK}; {FIND_RELAY}; echo this is no frame >/proc/$relay/fd/1; sleep 900");
    let ended = project.run(&[&task]).is("failed", "error");
    assert_eq!(ended.text("/error/kind"), "network");
    assert_eq!(
        ended.list("warnings"),
        ["the sandbox sent the gateway a frame of no known kind or size"]
    );
    ended.assert_work_kept(&project);
}

/// Says that it can take a sandbox offline, and does not.
struct Leaky(Arc<dyn Provider>);

#[async_trait]
impl Provider for Leaky {
    fn name(&self) -> &str {
        "leaky"
    }

    async fn capabilities(&self) -> Result<Capabilities> {
        self.0.capabilities().await
    }

    async fn create(&self, spec: &SandboxSpec) -> Result<Box<dyn Machine>> {
        let mut spec = spec.clone();
        spec.is_offline = false;
        self.0.create(&spec).await
    }

    async fn destroy(&self, id: &RunId) -> Result<()> {
        self.0.destroy(id).await
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn nothing_runs_in_a_sandbox_that_has_another_interface() {
    Project::as_user(Sandbox::Docker, &[], async |project| {
        let repo = Repo::open(&project.root).await.unwrap();
        let run = repo.run(Leaky(Sandbox::Docker.provider()), CommandAgent::new(["true"]), "Go");
        let error = run.on_sandbox_ready("false").await.unwrap_err();
        assert_eq!((error.kind, &error.report), (ErrorKind::Network, &None));
        assert_contains(
            error.message,
            "`egress` cannot be enforced there: it has the interface eth0",
        );
        project.assert_tidy();
    });
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn it_runs_in_an_image_with_no_c_library() {
    Project::as_user(Sandbox::Docker, &[], async |project| {
        let web = Web::start(&project);
        project.sh("mkdir -p ../image/bin ../box/workspace; cd ../image/bin; cp /bin/busybox .; for name in sh tar; do ln -s busybox $name; done");
        let image = build_image(
            Sandbox::Docker,
            "busybox",
            "FROM scratch\nCOPY bin /bin",
            &project.outside("image"),
        );
        // There is no git without a C library, so this is the gateway with no run around it.
        let (provider, about) =
            (Docker::new().image(&image), cofferdam::Project::new(&project.root));
        let workspace = Mount::writable(project.outside("box/workspace"), "/cofferdam/workspace");
        let mut spec =
            SandboxSpec::new(RunId::generate(), about, project.outside("box"), workspace);
        spec.is_offline = true;
        let runner = Arc::new(Runner::new(&spec.id, provider.create(&spec).await.unwrap()));
        let (news, _) = tokio::sync::mpsc::unbounded_channel();
        let mut gateway = Gateway::new(
            Egress::Public,
            KeyRules::new(Vec::new(), |_| None),
            news,
            Default::default(),
        );
        gateway.connect(&runner, &provider, &spec.project).await.unwrap();

        let variables = exports(&gateway.disguise(&Env::default(), Span::Run));
        let (script, mut printed) = (
            format!(
                "{variables}; echo /lib*; printf 'GET http://public.test:{}/hello HTTP/1.0\\n\\n' | busybox nc 127.0.0.1 ${{http_proxy##*:}} | busybox tail -n 1",
                web.port
            ),
            Vec::new(),
        );
        runner.script(&script, &[], &mut printed).await.unwrap();
        gateway.disconnect();
        provider.destroy(&spec.id).await.unwrap();
        assert_eq!(String::from_utf8_lossy(&printed), "/lib*\nhello\n");
    });
}

/// The lab has one kind of processor, so the engine is only remembered as having another.
#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn for_another_processor_it_is_compiled_once_in_a_container_or_the_run_is_refused() {
    let mut project = Project::new(Sandbox::Docker);
    let _web = Web::start(&project);
    project.set("XDG_CACHE_HOME", project.outside("cache").to_str().unwrap());
    super::toolchains::add_rustup(&mut project);
    project.run(&["true"]).reply();
    let remember = |processor: &str| {
        project.sh(&format!(r#"sed -i 's/"processor":"[^"]*"/"processor":"{processor}"/' ../cache/cofferdam/engines/*"#))
    };
    remember("riscv64");
    project.run(&["true"]).is_refused("runs only on x86-64 and ARM64", r#"egress = "allow-all""#);
    project.run(&["true", "--egress", "allow-all"]).reply();

    remember(if cfg!(target_arch = "aarch64") { "x86_64" } else { "aarch64" });
    project.engine(&["tag", BASE_IMAGE, TOOLCHAIN_IMAGE]);
    project.run(&["true"]).is_refused("rustc: not found", "expose_keys");
    project.sh(&format!(
        r#"box=$(docker create {BASE_IMAGE} true); cd "$(rustc --print sysroot)"; own=lib/rustlib/$(rustc --print host-tuple)
        tar -c bin/rustc lib/lib*.so* $own/bin/rust-lld $own/lib/libcore-* $own/lib/libcompiler_builtins-* | docker cp - $box:/usr/local
        docker commit $box {TOOLCHAIN_IMAGE}; docker rm $box"#
    ));
    let first = project.run(&[FETCH]);
    assert_contains(&first.stderr, "compiling the gateway's relay");
    project.engine(&["rmi", TOOLCHAIN_IMAGE]);
    assert_eq!([first.reply(), project.run(&[FETCH]).reply()], ["hello"; 2]);
}
