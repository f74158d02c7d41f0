//! What each policy lets through, against servers of the tests' own.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;

use super::web::{Server, Web};
use crate::support::{Project, Sandbox, assert_contains, output_of, ssh_address, wait_until};

test_on! { confined: each_policy_lets_through_exactly_what_it_should }
test_on! { kubernetes: each_policy_lets_through_exactly_what_it_should }
test_on! { exec: each_policy_lets_through_exactly_what_it_should }

/// For each name, the status of a plain request and of a tunnel, and whether a connection works that
/// ignores the proxy variables.
const PROBE: &str = r#"bash -s <<'END'
    ask() { exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf "$1" >&3; read -r _ status _ <&3; printf " $status"; }
    for pair in public=203.0.113.10 other=203.0.113.10 public.wild=203.0.113.10 private=172.30.0.1 private.wild=172.30.0.1 loopback=127.0.0.1; do
        host=${pair%=*}.test:$PORT; printf ${pair%=*}
        [ -z "$http_proxy" ] || { ask "GET http://$host/hello HTTP/1.0\r\n\r\n"; ask "CONNECT $host HTTP/1.1\r\n\r\n"; }
        { [ $pair != loopback=127.0.0.1 ] && : <>/dev/tcp/${pair#*=}/$PORT; } 2>/dev/null && printf ' direct'
        printf ,
    done
END"#;

fn each_policy_lets_through_exactly_what_it_should(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let web = Web::start(&project);
    let listed = format!(
        "egress.allow = ['PUBLIC.test', 'other.test:1', '*.wild.test', 'private.test:{}']",
        web.port
    );
    let names = ["public", "other", "public.wild", "private", "private.wild", "loopback"];
    for (setting, open) in [
        ("", &names[..3]),
        (&listed, &["public", "public.wild", "private"]),
        ("egress = 'deny-all'", &[]),
    ] {
        let ended = project.with_options(setting).run(&[PROBE]).is("no-changes", "completed");
        let status = |name| if open.contains(&name) { "200 200" } else { "403 403" };
        assert_eq!(
            ended.text("/reply"),
            names.map(|name| format!("{name} {},", status(name))).concat()
        );
        let arrived: Vec<_> = open.iter().map(|name| format!("{name}.test /hello")).collect();
        assert_eq!(web.take_log(), arrived.join("\n"));
        for contact in ended.report["hosts"].as_array().unwrap() {
            let is_open =
                open.contains(&contact["host"].as_str().unwrap().trim_end_matches(".test"));
            let counts = ["requests", "refused"].map(|count| contact[count].as_u64().unwrap());
            assert_eq!(
                (counts, contact["received_bytes"] != 0),
                (if is_open { [2, 0] } else { [0, 2] }, is_open)
            );
        }
        assert_eq!(ended.report["hosts"].as_array().unwrap().len(), names.len());
    }
    let unfiltered = project.run(&[PROBE, "--egress", "allow-all"]).reply();
    assert_eq!(unfiltered, names[..5].join(" direct,") + " direct,loopback,");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_public_address_of_the_hosts_own_is_private_unless_it_is_listed() {
    let project = Project::new(Sandbox::Native);
    let _web = Web::start(&project);
    let task = "curl -so /dev/null -w '%{http_code}' http://198.51.100.10:$PORT/hello";
    assert_eq!(project.run(&[task]).reply(), "403");
    assert_eq!(
        project.with_options("egress.allow = ['198.51.100.10']").run(&[task]).reply(),
        "200"
    );
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_redirect_to_a_private_address_is_refused_and_show_gives_the_line_that_covers_the_run() {
    let project = Project::new(Sandbox::Native);
    let web = Web::start(&project);
    let task = "curl -sL http://public.test:$PORT/to/http://private.test:$PORT/hello
        curl -sL http://public.test:$PORT/to/http://172.30.0.1:$PORT/hello
        curl -s --cacert ca.pem https://public.test:$TLS_PORT/hello";
    let printed = project.cli(&[task]).output().unwrap();
    let [summary, progress] =
        [printed.stdout, printed.stderr].map(|it| String::from_utf8(it).unwrap());
    let why =
        format!("private.test:{}: its address is private, and `egress` does not list it", web.port);
    assert_contains(&progress, &format!("  Cofferdam's gateway refused {why}"));
    assert_contains(&progress, &format!("\nrefused: {why}"));
    assert_contains(summary, &format!("Refused: 172.30.0.1:{0}, private.test:{0} (see", web.port));
    assert!(!web.take_log().contains("\nprivate.test"));

    let shown = project.ask(&["show", "last"]).stdout;
    assert_contains(&shown, "2 requests, ");
    assert_contains(project.ask(&["logs", "last"]).stdout, &format!("refused: {why}"));
    let line = shown.lines().find(|line| line.starts_with("  egress = ")).unwrap();
    assert_eq!(project.with_options(line).run(&[task]).reply(), "hello\nhello\nhello");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn hooks_prompts_and_the_check_go_through_it_and_the_sandboxs_own_servers_do_not() {
    let project = Project::new(Sandbox::Native);
    let web = Web::start(&project);
    let fetch = |who: &str| format!("curl -fs http://public.test:$PORT/hello?{who} >/dev/null");
    project.configure(&format!(
        "check = '{}'\nhooks.sandbox.on_sandbox_ready = '{}'",
        fetch("check"),
        fetch("hook")
    ));
    // The same port as a server of the host's, which it must not reach.
    let own_server = "echo own >hello; /usr/bin/python3 -m http.server $PORT >/dev/null 2>&1 &
        until curl -fs http://localhost:$PORT/hello; do sleep 0.05; done; echo $HTTPS_PROXY $https_proxy | wc -w";
    project.write("../prompt.md", format!("!`{}`\n{own_server}", fetch("prompt")));
    assert_eq!(project.run(&["--prompt-file", "../prompt.md"]).landed().text("/reply"), "own\n2");
    assert_eq!(
        web.take_log(),
        "public.test /hello?hook\npublic.test /hello?prompt\npublic.test /hello?check"
    );
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn curl_git_npm_pip_and_cargo_fetch_through_it_with_tls_and_without() {
    let mut project = Project::new(Sandbox::Native);
    let web = Web::start(&project);
    let urls = [
        format!("http://public.test:{}", web.port),
        format!("https://public.test:{}", web.tls_port),
    ];
    output_of(
        project
            .command("sh")
            .args(["-c", include_str!("packages.sh"), "sh"])
            .args(&urls)
            .current_dir(&web.folder),
    );
    super::toolchains::add_rustup(&mut project);
    let task = r#"ca=$PWD/ca.pem
        export CURL_CA_BUNDLE=$ca GIT_SSL_CAINFO=$ca npm_config_cafile=$ca PIP_CERT=$ca CARGO_HTTP_CAINFO=$ca
        for url in http://public.test:$PORT https://public.test:$TLS_PORT; do
            cd $(mktemp -d); index=$url/${url%%:*}/
            {
                curl -fsSO $url/hello
                git clone -q $url/repo.git
                npm install --registry $index --no-audit --no-update-notifier --cache cache greeting
                /usr/bin/python3 -m pip install --disable-pip-version-check --trusted-host public.test:$PORT -i $url/simple -t pip greeting
                cargo init -q --vcs none --name user; echo 'greeting = { version = "1", registry = "lab" }' >>Cargo.toml
                CARGO_HOME=$PWD/cargo CARGO_REGISTRIES_LAB_INDEX=sparse+$index cargo fetch
            } >&2
            ls -d hello repo/README node_modules/greeting pip/greeting.py cargo/registry/cache/*/greeting* | wc -l
        done"#;
    let ended = project
        .with_options("egress.allow = 'public.test'")
        .run(&[task])
        .is("no-changes", "completed");
    assert_eq!(ended.text("/reply"), "5\n5");
    assert!(!ended.stderr.contains("refused:"));
}

/// Returns its port too.
fn start_proxy(start: impl FnOnce(u16) -> std::process::Command) -> (Server, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Server(start(port).stdout(Stdio::null()).spawn().unwrap());
    wait_until("the proxy listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (server, port)
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_hosts_own_proxy_and_certificates_are_used_and_the_policy_still_holds() {
    let mut project = Project::new(Sandbox::Native);
    let web = Web::start(&project);
    let (_http, http) = start_proxy(|port| {
        let settings = format!(
            "Port {port}\nListen 127.0.0.1\nBasicAuth me password\nLogFile \"{}\"\n",
            project.outside("proxy.log").display()
        );
        project.write("../proxy.conf", settings);
        let mut tinyproxy = project.command("tinyproxy");
        tinyproxy.args(["-d", "-c", "../proxy.conf"]);
        tinyproxy
    });
    let (_socks, socks) = start_proxy(|port| {
        let mut ssh = project.command("ssh");
        ssh.args(["-N", "-D", &port.to_string(), &format!("ssh://{}", ssh_address())]);
        ssh
    });
    project.set("SSL_CERT_FILE", web.folder.join("ca.pem").to_str().unwrap());
    project.set("NO_PROXY", "other.test");
    project.configure(&format!(
        "env = {{ OPENAI_API_KEY = 'key-1234', OPENAI_BASE_URL = 'https://private.test:{}/v1' }}",
        web.tls_port
    ));
    let task = r#"for url in http://public.test:$PORT http://other.test:$PORT https://public.test:$TLS_PORT http://private.test:$PORT; do
            curl -s -o /dev/null -w '%{http_code} ' --cacert ca.pem $url/hello || :
        done
        curl -s -d x -H "Authorization: Bearer $OPENAI_API_KEY" $OPENAI_BASE_URL/responses | head -n 1"#;
    let mut through = |proxy: String| {
        project.set("ALL_PROXY", proxy);
        project.run(&[task]).is("no-changes", "completed")
    };
    for proxy in
        [format!("http://me:password@127.0.0.1:{http}"), format!("socks5h://127.0.0.1:{socks}")]
    {
        assert_eq!(through(proxy).text("/reply"), "200 200 200 403 /v1/responses 4321-yek reraeB");
    }
    let refused = through(format!("http://me:wrong@127.0.0.1:{http}"));
    assert_contains(
        refused.list("warnings")[0],
        "cannot be reached: through the host's proxy: it answered 40",
    );
    assert_contains(through("socks5://127.0.0.1:1".into()).text("/reply"), "502 200 000 403 ");

    let relayed = project.sh("grep -o -E '(GET|CONNECT) [a-z:/]*.test' ../proxy.log | head -n 3");
    assert_eq!(relayed, "GET http://public.test\nCONNECT public.test\nCONNECT private.test");
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_policy_that_cannot_be_enforced_is_refused() {
    for (sandbox, more) in
        [(Sandbox::Ssh, ""), (Sandbox::None, ""), (Sandbox::Docker, "network = 'bridge'")]
    {
        let project = Project::new(sandbox);
        project
            .with_options(&format!("egress = 'public'\n{more}"))
            .run(&["true"])
            .is_refused("`egress` cannot be enforced", "allow-all");
    }
}
