//! The Dockerfiles that Cofferdam writes.

use cofferdam_core::runner::quote;
use cofferdam_core::{Project, Result, SANDBOX_HOME};

use super::Image;
use super::build::Build;
use super::context::SCRIPT_NAME;
use crate::provider::Setup;
use crate::sandbox::Identity;

/// The first file that a checkout has picks its base.
const BASES: [(&str, &str); 9] = [
    ("Cargo.toml", "rust:1"),
    ("go.mod", "golang:1"),
    ("pyproject.toml", "python:3"),
    ("requirements.txt", "python:3"),
    ("setup.py", "python:3"),
    ("Gemfile", "ruby:3"),
    ("pom.xml", "maven:3"),
    ("build.gradle", "gradle:jdk"),
    ("package.json", "node:26"),
];
const PLAIN_BASE: &str = "debian:stable-slim";
/// Agents are installed in a stage of their own, so that the base needs no Node.
const NPM_BASE: &str = "node:26-slim";
/// Node links libatomic, which slim bases lack. The loader searches `/usr/lib` last, so a base's own
/// copy takes precedence.
const COPY_NODE_LIBRARIES: &str = "COPY --from=agents /opt/node-libraries/ /usr/lib/";
const INSTALL_AGENTS: &str = "npm install --global --prefix /opt/agents";
/// The engine keeps that stage, in which they would take over 100 MB for each agent.
const DROP_DOWNLOADS: &str = "rm -rf ~/.npm";

/// The images that a generated one is made from: its base and, for agents, one with npm.
pub(super) fn bases<'a>(from: Option<&'a str>, project: &Project) -> Vec<&'a str> {
    let suited = BASES
        .iter()
        .find(|(file, _)| project.checkout.join(file).exists())
        .map_or(PLAIN_BASE, |(_, base)| base);
    [from.unwrap_or(suited)]
        .into_iter()
        .chain((!project.agents.is_empty()).then_some(NPM_BASE))
        .collect()
}

/// A Dockerfile for the user to keep and edit, which gives much the same as a generated image.
pub fn starter_recipe(project: &Project) -> String {
    let packages: Vec<&str> = project.agents.iter().map(|agent| &*agent.package).collect();
    let (stage, copy) = match packages.join(" ").as_str() {
        "" => Default::default(),
        packages => (
            format!(
                "FROM {NPM_BASE} AS agents\nRUN {INSTALL_AGENTS} {packages} && {DROP_DOWNLOADS}\n{}\n",
                own_node(project)
                    .map(|script| format!("# So that the base needs no Node.\nRUN {script}\n"))
                    .unwrap_or_default()
            ),
            format!(
                "COPY --from=agents /opt/agents /opt/agents\n{}ENV PATH=/opt/agents/bin:$PATH\n",
                own_node(project).map(|_| format!("{COPY_NODE_LIBRARIES}\n")).unwrap_or_default()
            ),
        ),
    };
    format!(
        include_str!("starter.dockerfile"),
        stage = stage,
        base = bases(None, project)[0],
        copy = copy,
        home = SANDBOX_HOME,
    )
}

/// `images` are those that [`bases`] named.
pub(super) fn on_base(setup: &Setup, project: &Project, images: &[Image]) -> Result<Build> {
    let Identity { uid, gid, .. } = Identity::usual(setup)?;
    let mut lines = Vec::new();
    if let Some(with_npm) = images.get(1) {
        let packages = project.agents.iter().map(|agent| agent.package.as_str());
        lines.push(format!("FROM {} AS agents", with_npm.pinned));
        let install = format!(r#"{INSTALL_AGENTS} "$@" && {DROP_DOWNLOADS}"#);
        lines.push(run(["sh", "-c", &install, "sh"].into_iter().chain(packages)));
        lines.extend(own_node(project).map(|script| run(["sh", "-c", &script])));
    }
    lines.extend([format!("FROM {}", images[0].pinned), "USER root".to_owned()]);
    lines.push(run_script([&uid.to_string(), &gid.to_string(), SANDBOX_HOME]));
    if images.len() > 1 {
        lines.push("COPY --from=agents /opt/agents /opt/agents".to_owned());
        lines.extend(own_node(project).map(|_| COPY_NODE_LIBRARIES.to_owned()));
        let programs: Vec<String> = project
            .agents
            .iter()
            .map(|agent| format!("/opt/agents/bin/{}", agent.program))
            .collect();
        lines.push(run(["ln", "-sf"]
            .into_iter()
            .chain(programs.iter().map(String::as_str))
            .chain(["/usr/local/bin/"])));
    }
    lines.extend([format!("ENV HOME={SANDBOX_HOME}"), format!("USER {uid}:{gid}")]);
    Ok(Build::generated(lines.join("\n"), include_str!("equip.sh"), &images[0].name))
}

/// Shell for the agents' stage, that gives those which are scripts a Node of their own. The project's
/// may be missing, or too old for them.
fn own_node(project: &Project) -> Option<String> {
    let scripts = project.agents.iter().filter(|agent| agent.node.is_some());
    let scripts: Vec<_> =
        scripts.map(|it| quote(&format!("/opt/agents/bin/{}", it.program))).collect();
    let copy_libraries = "mkdir /opt/node-libraries && ldd /opt/agents/node \
        | sed -n 's|.*libatomic.* => \\([^ ]*\\) .*|\\1|p' | xargs -r cp -L -t /opt/node-libraries";
    let repoint = "sed -i --follow-symlinks '1s|^#!.* node|#!/opt/agents/node|'";
    (!scripts.is_empty()).then(|| {
        format!(
            r#"cp "$(command -v node)" /opt/agents/ && {copy_libraries} && {repoint} {}"#,
            scripts.join(" ")
        )
    })
}

pub(super) fn install_layer(image: &Image, commands: &[String]) -> Build {
    let mut lines = vec![
        format!("FROM {}", image.pinned),
        "USER root".to_owned(),
        run_script(commands.iter().map(String::as_str)),
    ];
    lines.extend((!image.user.is_empty()).then(|| format!("USER {}", image.user)));
    Build::generated(lines.join("\n"), include_str!("install.sh"), &image.name)
}

/// As a file, since the engines print the whole text of each step.
fn run_script<'a>(args: impl IntoIterator<Item = &'a str>) -> String {
    format!(
        "COPY {SCRIPT_NAME} /cofferdam.sh\n{}",
        run(["sh", "/cofferdam.sh"].into_iter().chain(args))
    )
}

/// In the JSON form, so that no word can end the instruction and start another.
fn run<'a>(argv: impl IntoIterator<Item = &'a str>) -> String {
    format!("RUN {}", serde_json::Value::from_iter(argv))
}
