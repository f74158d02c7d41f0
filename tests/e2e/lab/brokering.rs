//! Model keys stay on the host.

use cofferdam::{CommandAgent, Repo};

use super::claude_code::{COMMIT, done, model_that_runs};
use super::web::Web;
use crate::support::{PAUSE, Project, Sandbox, assert_contains, unique};

test_on! { mounted: claude_code_and_codex_land_commits_and_no_real_key_is_found }
test_on! { ssh: claude_code_and_codex_land_commits_and_no_real_key_is_found }

/// Shell that says where in the sandbox `real-key-WORD` is, without holding that text itself.
pub(super) fn search(word: &str) -> String {
    format!(
        r#"{{ env | grep -H --label=env -c 'real-ke[y]-{word}' | grep -v :0; grep -rls 'real-ke[y]-{word}' /proc/[0-9]*/environ /proc/[0-9]*/cmdline . ~ ${{TMPDIR:-/tmp}} /cofferdam /etc /dev/shm; }} | sed 's/^/found in /'"#
    )
}

fn claude_code_and_codex_land_commits_and_no_real_key_is_found(sandbox: Sandbox) {
    let (word, programs) = (unique(), super::folder().join("agents"));
    let command = format!("{COMMIT}; {}; env | grep -c 'KEY=cofferdam-placeholder'", search(&word));
    let model = model_that_runs(&command, done());
    let codex = programs.join("codex").canonicalize().unwrap();
    let codex = crate::support::output_of(
        std::process::Command::new("find")
            .arg(codex.ancestors().nth(3).unwrap())
            .args(["-type", "f", "-name", "codex"]),
    );
    let claude = programs.join("claude").canonicalize().unwrap().display().to_string();
    for (agent, program, vendor) in
        [("claude-code", claude, "anthropic"), ("codex", codex, "openai")]
    {
        let (project, folder) = (Project::new(sandbox), program.rsplit_once('/').unwrap().0);
        let (key, url) = (format!("real-key-{word}"), model.url());
        project.write(".cofferdam/.env", format!("ANTHROPIC_API_KEY={key}-anthropic\nOPENAI_API_KEY={key}-openai\nANTHROPIC_BASE_URL={url}\nOPENAI_BASE_URL={url}/v1"));
        let mount = format!(
            "mounts = [{{ host_path = '{folder}', sandbox_path = '{folder}', readonly = true }}]"
        );
        project.configure_exactly(&format!(
            "check = '''test -z \"$({0})\"'''\nhooks.sandbox.on_sandbox_ready = 'env >~/hook; sleep 900 >/dev/null 2>&1 &'\n\
             agent.kind = '{agent}'\nagent.model = '{1}'\n[sandbox]\n{2}\nenv.PATH = '{folder}:/usr/bin:/bin'\n{3}",
            search(&word),
            if vendor == "openai" { "gpt-5.5" } else { "opus" },
            sandbox.settings(),
            if sandbox == Sandbox::Ssh { "" } else { &mount },
        ));
        let ended = project.run(&["Add a greeting"]).landed();
        let last = model.requests().pop().unwrap();
        assert_eq!(last.key, format!("{key}-{vendor}"));
        let searched = &last.tool_results[0];
        assert!(
            searched.trim_end().ends_with(['2', '3']) && !searched.contains("found in"),
            "{searched}"
        );
        let hosts = ended.report["hosts"].as_array().unwrap();
        assert_eq!(
            (hosts.len(), &hosts[0]["refused"], &hosts[0]["is_model_api"]),
            (1, &0.into(), &true.into()),
            "{hosts:?}"
        );
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_search_does_find_a_key_that_the_user_has_exposed_and_its_host_is_open() {
    let (project, word) = (Project::new(Sandbox::Native), unique());
    let web = Web::start(&project);
    project.configure_sandbox(
        &format!("env = {{ GEMINI_API_KEY = 'real-key-{word}', GEMINI_BASE_URL = 'http://private.test:{}' }}", web.port),
        "kind = 'native'\negress = 'deny-all'\nexpose_keys = 'GEMINI_API_KEY'",
    );
    let reply = project
        .run(&[&format!("env >~/kept; {}; curl -s $GEMINI_BASE_URL/hello", search(&word))])
        .reply();
    ["found in env", "/environ", "found in /home/agent/kept", "hello"]
        .iter()
        .for_each(|part| assert_contains(&reply, part));

    project.configure_sandbox(
        &format!(
            "env = {{ GEMINI_API_KEY = 'key-1234', GEMINI_BASE_URL = 'http://localhost:{}' }}",
            web.port
        ),
        "kind = 'native'\nexpose_keys = 'GEMINI_API_KEY'",
    );
    assert_contains(
        project.run(&["curl -s --noproxy '' $GEMINI_BASE_URL/hello"]).reply(),
        "refused",
    );
}

const ASK: &str = r#"ask() { path=$1; shift; curl -sN -d x "$@" $ANTHROPIC_BASE_URL$path | sed -u 's/.*"message":"\([^"]*\).*/\1\n/'; }; key="x-api-key: $ANTHROPIC_API_KEY""#;

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_key_is_put_in_only_for_inference_on_a_trusted_host_and_the_reply_is_streamed() {
    let mut project = Project::new(Sandbox::Native);
    let web = Web::start(&project);
    project.set("ANTHROPIC_BASE_URL", format!("https://private.test:{}/team/", web.tls_port));
    project.configure_sandbox(
        "env.ANTHROPIC_API_KEY = 'key-1234'",
        "kind = 'native'\negress = 'deny-all'",
    );
    let untrusted = project
        .run(&[&format!(r#"{ASK}; ask /v1/messages -H "$key""#)])
        .is("no-changes", "completed");
    assert_contains(untrusted.list("warnings")[0], "cannot be reached: invalid peer certificate");
    assert_eq!(web.take_log(), "");

    project.set("SSL_CERT_FILE", web.folder.join("ca.pem").to_str().unwrap());
    let task = format!(
        r#"{ASK}; ask /v1/files -H "$key"; ask /v1/messages -H 'x-api-key: another'
        ask /v1/messages?401 -H "$key" | grep -c $ANTHROPIC_API_KEY
        ask /v1/messages -H "$key" -p --noproxy '' | tail -n 1
        ask /v1/messages -H "$key" -H 'Host: other.test' -H 'slow: 1'"#
    );
    let running = project.start(&[&task]).wait_for("/team/v1/messages 4321-yek");
    std::fs::write(web.folder.join("go"), "").unwrap();
    let refused = format!("Cofferdam's gateway refused private.test:{}", web.tls_port);
    assert_eq!(
        running.finish().reply(),
        format!(
            "{refused}: the model's key serves only for inference\n{refused}: the request does not have this run's key\n\
             1\nend\n/team/v1/messages 4321-yek\nend"
        )
    );
    assert_eq!(
        web.take_log().replace("?401", ""),
        ["private.test /team/v1/messages"; 3].join("\n")
    );
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_placeholder_is_worthless_after_its_run_and_in_another() {
    Project::as_user(Sandbox::Native, &[], async |project| {
        let web = Web::start(&project);
        let url = format!("http://localhost:{}", web.port);
        let agent = || {
            CommandAgent::new(["sh", "-s"])
                .env("ANTHROPIC_API_KEY", "key-1234")
                .env("ANTHROPIC_BASE_URL", &url)
        };
        let repo = Repo::open(&project.root).await.unwrap();
        let mut sandbox = repo.sandbox(Sandbox::Native.provider()).await.unwrap();
        let keep =
            format!(r#"{ASK}; ask /v1/messages -H "$key" >&2; export -p >~/kept; echo "$key""#);
        let key = sandbox.run(agent(), keep).await.unwrap().reply;
        let later = sandbox.exec(format!(r#". ~/kept; {ASK}; ask /v1/messages -H "$key"; curl -s http://other.test:$PORT/hello"#)).await.unwrap();
        assert_eq!(
            String::from_utf8_lossy(&later.stdout),
            "Cofferdam's gateway has no model at this URL, or its run has ended\nhello\n"
        );
        sandbox.close().await.unwrap();
        let hosts = repo.find_run("last").await.unwrap().details().await.unwrap().hosts;
        assert_eq!(
            hosts.iter().map(|it| &*it.host).collect::<Vec<_>>(),
            ["localhost", "other.test"]
        );

        let stolen = repo
            .run(Sandbox::Native.provider(), agent(), format!("{ASK}; ask /v1/messages -H '{key}'"))
            .await;
        assert_contains(stolen.unwrap().reply, "does not have this run's key");
        assert_eq!(web.take_log(), "localhost /v1/messages\nother.test /hello");
    });
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_host_that_forbids_forwarding_gets_the_relay_and_neither_way_is_a_proxy() {
    let mut project = Project::new(Sandbox::Ssh);
    let web = Web::start(&project);
    project.set("ANTHROPIC_BASE_URL", format!("http://localhost:{}", web.port));
    let task = format!(
        r#"{ASK}; ask /v1/messages -H "$key" | head -n 1; {PAUSE}
        curl -s -o /dev/null -w '%{{http_code}}' -x ${{ANTHROPIC_BASE_URL%/*}} http://public.test:$PORT/hello"#
    );
    for (port, relays) in [("2222", "0"), ("2223", "1")] {
        let settings = Sandbox::Ssh.settings().replace("2222", port);
        let running = project
            .configure_sandbox("env.ANTHROPIC_API_KEY = 'key-1234'", &settings)
            .start(&[&task])
            .paused();
        let folder = project.hosted().remove(0).display().to_string();
        assert_eq!(
            project.sh(&format!(
                "ls -l /proc/*/exe 2>&1 | grep -c '{folder}/tmp/.cofferdam-relay' || :"
            )),
            relays
        );
        assert_eq!(running.resume().finish().reply(), "/v1/messages 4321-yek\npaused-here\n403");
    }
}
