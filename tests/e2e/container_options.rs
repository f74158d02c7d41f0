//! The options that Docker and Podman share.

use crate::support::{BASE_IMAGE, PAUSE, Project, Sandbox, assert_contains, is_root, unique};

test_on! { containers:
    bad_options_name_the_provider_that_was_chosen,
    the_label_is_the_engine_and_the_image_unless_it_is_given,
    files_made_on_either_side_belong_to_the_user,
    an_agent_that_is_root_can_install_things_and_leaves_nothing_of_roots,
    a_capability_goes_to_root_alone,
    groups_and_devices_are_passed_in,
    several_networks_can_be_joined,
    mounts_are_relabelled_as_asked_except_for_system_folders,
    a_sandbox_waits_for_a_free_place,
}

/// Inspects the container of a run that has these options.
fn inspect(project: &Project, options: &str, template: &str) -> String {
    let running = project.with_options(options).start(&[PAUSE]).paused();
    let found = project.engine(&["inspect", "--format", template, &project.containers()[0]]);
    running.resume().finish().is("no-changes", "completed");
    found
}

fn bad_options_name_the_provider_that_was_chosen(sandbox: Sandbox) {
    let (project, engine) = (Project::new(sandbox), sandbox.engine().unwrap());
    for (options, message, hint) in [
        (
            "memory = 'lots'",
            r#"`memory` takes a size such as "4g" or "512m", or bytes (got "lots")"#,
            "units",
        ),
        ("memory = 4", "`memory` is below", "unit"),
        ("pids = 0", "`cpus`, `pids` and `max_concurrent` must be above zero", "raise"),
        ("from = 'debian'", "`from` makes an image", "keep one"),
        ("capabilities = 'SYS_ADMN'", "SYS_ADMN in `capabilities`", "man 7"),
        (
            "network = 'pasta'",
            "`network` is pasta, a mode that a container cannot be detached from",
            "bridge",
        ),
    ] {
        project
            .with_options(options)
            .run(&["true"])
            .is_refused(&format!("{engine}: {message}"), hint);
    }
    for (options, hint) in [
        ("network = 'absent'", "network ls"),
        ("network = ['bridge', 'absent']", "network ls"),
        ("devices = '/dev/absent'", "`devices`"),
        ("groups = 'absent'", "`groups`"),
    ] {
        project.with_options(options).run(&["true"]).is_refused("absent", hint);
    }
}

fn the_label_is_the_engine_and_the_image_unless_it_is_given(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    assert_eq!(
        project.run(&["true"]).text("/sandbox"),
        format!("{}:{BASE_IMAGE}", sandbox.engine().unwrap())
    );
    assert_eq!(
        inspect(&project, "id = 'nightly'", r#"{{index .Config.Labels "cofferdam.sandbox"}}"#),
        "nightly"
    );
    assert_eq!(project.run(&["true"]).text("/sandbox"), "nightly");
}

fn files_made_on_either_side_belong_to_the_user(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    for options in ["", "userns = false"] {
        let prompt =
            "test -O README; touch ignored; test -O ignored; commit new \"$(git rev-parse HEAD)\"";
        project.with_options(options).run(&[prompt, "--strategy", "head"]).landed();
        assert_eq!(project.sh("find . ! -user \"$(id -u)\""), "");
    }
}

fn an_agent_that_is_root_can_install_things_and_leaves_nothing_of_roots(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = "id -u; install -o 4321 /usr/bin/id /usr/local/bin/tool; mkdir -p -m 700 ~/a/b ignored/c; chown -R 4321 ignored; commit new \"$(git rev-parse HEAD)\"";
    for strategy in ["merge-to-head", "head"] {
        assert_eq!(
            project
                .with_options("root = true")
                .run(&[prompt, "--strategy", strategy])
                .landed()
                .text("/reply"),
            "0"
        );
        assert_eq!(project.sh("find . ! -user \"$(id -u)\""), "");
    }
}

fn a_capability_goes_to_root_alone(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let prompt = "if /usr/sbin/chroot / true; then echo allowed; else echo refused; fi";
    for (options, expected) in [
        ("root = true", "refused"),
        ("capabilities = ['sys_chroot']", "refused"),
        ("root = true\ncapabilities = 'CAP_SYS_CHROOT'", "allowed"),
    ] {
        assert_eq!(project.with_options(options).run(&[prompt]).reply(), expected, "{options}");
    }
}

fn groups_and_devices_are_passed_in(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.with_options("groups = ['audio', 4321]\ndevices = '/dev/zero:/dev/source:r'");
    assert_eq!(
        project
            .run(&["id -G | tr ' ' '\\n' | grep -cx '29\\|4321'; head -c 3 /dev/source | wc -c"])
            .reply(),
        "2\n3"
    );
    let with_a_root = project
        .with_options("groups = 4321\ncapabilities = 'SYS_NICE'")
        .run(&["id -G | grep -c 4321"]);
    match sandbox {
        Sandbox::Podman => with_a_root.is_refused("`groups` cannot hold", "`install`"),
        _ => assert_eq!(with_a_root.reply(), "1"),
    }
}

fn several_networks_can_be_joined(sandbox: Sandbox) {
    let (project, names) = (Project::new(sandbox), [unique(), unique()]);
    let interfaces = |options: &str| {
        project.with_options(options).run(&["cd /sys/class/net; ls -d lo eth* | xargs"]).reply()
    };
    assert_eq!(interfaces("network = 'none'"), "lo");
    assert_contains(
        project.with_options("").run(&["getent hosts 127.0.0.1 $(uname -n)"]).reply(),
        "localhost",
    );
    names.iter().for_each(|name| drop(project.engine(&["network", "create", name])));
    assert_eq!(interfaces(&format!("network = {names:?}")), "eth0 eth1 lo");
    project.engine(&["network", "rm", &names[0], &names[1]]);
    assert_eq!(inspect(&project, "egress = 'allow-all'", "{{.HostConfig.NetworkMode}}"), "bridge");
}

/// Without SELinux a label has no effect, and Podman does not even keep it.
fn mounts_are_relabelled_as_asked_except_for_system_folders(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("mkdir ~/data ~/a:b");
    let mounts = ["~/data", "~", "/usr/share", "~/a:b"].iter().zip(1..).map(|(path, n)| {
        format!("{{ host_path = '{path}', sandbox_path = '/mnt/{n}', readonly = true }}")
    });
    let mounts = format!("mounts = [{}]", mounts.collect::<Vec<_>>().join(", "));
    for (setting, label) in [("", "z"), ("selinux_label = 'Z'", "Z"), ("selinux_label = false", "")]
    {
        let running = project
            .with_options(&format!("{mounts}\n{setting}"))
            .start(&[&format!("test -d /mnt/4; {PAUSE}")])
            .paused();
        let container = &project.containers()[0];
        let binds = project.engine(&[
            "inspect",
            "--format",
            "{{range .Mounts}}{{.Destination}}:{{.Mode}} {{end}}",
            container,
        ]);
        let binds = binds.replace("ro,", "").replace(":ro", ":");
        running.resume().finish().reply();
        let label = if sandbox == Sandbox::Podman { "" } else { label };
        for expected in [format!("/mnt/1:{label} "), "/mnt/2: ".into(), "/mnt/3: ".into()] {
            assert_contains(format!("{binds} "), &expected);
        }
    }
}

fn a_sandbox_waits_for_a_free_place(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    let first = project.with_options("max_concurrent = 1").start(&[PAUSE]).paused();
    let second = project.start(&["commit new"]).wait_for("(`max_concurrent`)");
    assert_eq!(project.containers().len(), 1);
    first.resume().wait().is("no-changes", "completed");
    second.finish().landed();
}

/// These need the lab's cgroups, of which rootless Podman gets no controller.
mod lab {
    use super::*;

    test_on! { containers:
        limits_hold_or_are_refused,
        a_memory_kill_is_named_whoever_dies,
        the_user_inside_can_be_chosen_where_files_can_still_be_shared,
    }

    fn has_no_controllers(sandbox: Sandbox) -> bool {
        sandbox == Sandbox::Podman && !is_root()
    }

    fn limits_hold_or_are_refused(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let limits = "{{.HostConfig.Memory}} {{.HostConfig.MemorySwap}} {{.HostConfig.CpuQuota}} {{.HostConfig.PidsLimit}}";
        if has_no_controllers(sandbox) {
            for (options, what) in [
                ("memory = '1g'", "memory"),
                ("swap = 0", "swap"),
                ("cpus = 1", "cpu"),
                ("pids = 50", "pids"),
            ] {
                project.with_options(options).run(&["true"]).is_refused(
                    &format!("rootless Podman cannot limit a sandbox's {what}"),
                    "remove the limit",
                );
            }
            return assert!(inspect(&project, "", limits).starts_with("0 0 0 "));
        }
        assert_eq!(inspect(&project, "", limits), format!("{} {} 0 1024", 4u64 << 30, 8u64 << 30));
        assert_eq!(
            inspect(&project, "memory = '256M'\nswap = 0\ncpus = 0.5\npids = 40", limits),
            format!("{0} {0} 50000 40", 256 << 20)
        );
        let prompt = "perl -e 'while ($n < 100) { $p = fork; last unless defined $p; exec qw(sleep 9) unless $p; $n++ } print $n < 40 ? q(held) : $n'";
        assert_eq!(project.with_options("pids = 40").run(&[prompt]).reply(), "held");
        project
            .with_options("cpus = 4096")
            .run(&["true"])
            .is_refused("`cpus` is 4096, but", "lower `cpus`");
    }

    fn a_memory_kill_is_named_whoever_dies(sandbox: Sandbox) {
        let (project, hog) = (Project::new(sandbox), "perl -e '$x .= 1 x 1e7 while 1'");
        project.with_options("memory = '128m'");
        if has_no_controllers(sandbox) {
            return project.run(&["true"]).is_refused("cannot limit a sandbox's memory", "cgroup");
        }
        let expected = format!(
            "out of memory: 1 process killed at the 128m limit (+128m swap); raise `memory` for the {} sandbox",
            sandbox.engine().unwrap()
        );
        assert_eq!(
            project.run(&[&format!("{hog} || commit new")]).landed().list("warnings"),
            [&expected]
        );
        let ended =
            project.run(&[&format!("commit kept; exec {hog}")]).is("failed", "out-of-memory");
        assert_contains(ended.text("/error/message"), &expected);
        ended.assert_parked(&project);
    }

    fn the_user_inside_can_be_chosen_where_files_can_still_be_shared(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let prompt = "echo $(id -u):$(id -g); touch ignored";
        if sandbox == Sandbox::Docker && !is_root() {
            return project
                .with_options("container_uid = 1234")
                .run(&[prompt])
                .is_refused("cannot hold here", "keep-id");
        }
        assert_eq!(project.run(&[prompt]).reply(), "1000:1000");
        assert_eq!(
            project.with_options("container_uid = 1234\ncontainer_gid = 99").run(&[prompt]).reply(),
            "1234:99"
        );
    }
}
