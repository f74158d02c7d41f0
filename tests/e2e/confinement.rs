//! What a sandbox can and cannot reach.

use crate::support::{BASE_IMAGE, PAUSE, Project, Sandbox, assert_contains, build_image};

test_on! { mounted:
    the_agent_is_an_ordinary_user_with_no_way_up,
    none_of_the_users_files_can_be_seen_or_changed,
    mounts_are_as_asked_and_stay_out_of_commits,
}

fn the_agent_is_an_ordinary_user_with_no_way_up(sandbox: Sandbox) {
    let prompt = "test $(id -u) != 0; whoami >/dev/null; getent hosts $(uname -n) >/dev/null; grep -E '^(Cap(Eff|Prm|Bnd)|NoNewPrivs)' /proc/self/status | tr -d '0\\t'; touch ~/x /tmp/x; ls -A ~";
    let ended = Project::new(sandbox).run(&[prompt]).is("no-changes", "completed");
    assert_eq!(ended.text("/reply"), "CapPrm:\nCapEff:\nCapBnd:\nNoNewPrivs:1\nx");
}

fn none_of_the_users_files_can_be_seen_or_changed(sandbox: Sandbox) {
    let mut project = Project::new(sandbox);
    project.set("HOST_SECRET", "canary-in-the-environment");
    project.sh("mkdir ~/.ssh; echo key >~/.ssh/id; echo mine >untracked");
    let (home, root) = (project.home(), &project.root);
    let prompt = format!(
        r#"for path in '{}/.ssh/id' '{}' untracked /etc/shadow /var/run/docker.sock; do if [ -r "$path" ]; then echo "sees $path"; fi; done
           for path in /cofferdam/objects/x /usr/bin/x /etc/x /x; do if touch $path; then echo "wrote $path"; fi; done
           cat /proc/[0-9]*/environ 2>/dev/null | grep -a 'canary-in' || :"#,
        home.display(),
        root.display(),
    );
    assert_eq!(project.run(&[&prompt]).is("no-changes", "completed").text("/reply"), "");
}

fn mounts_are_as_asked_and_stay_out_of_commits(sandbox: Sandbox) {
    let project = Project::new(sandbox);
    project.sh("mkdir -m 777 ~/cache; echo data >~/data");
    let mounts = "mounts = [{ host_path = '~/cache', sandbox_path = '~/.cache/tool' }, { host_path = '../home/data', sandbox_path = 'in/data', readonly = true }]";
    project.with_options(mounts);
    let prompt = "cat in/data; echo x >in/data || echo refused; echo kept >~/.cache/tool/file; touch ~/.cache/other in/new";
    assert_eq!(project.run(&[prompt]).landed().text("/reply"), "data\nrefused");
    assert_eq!(project.sh("git show --format= --name-only; cat ~/cache/file"), "in/new\nkept");

    project.with_options("mounts = [{ host_path = '~/data', sandbox_path = 'deep/er/data' }]");
    assert_eq!(project.run(&["cat deep/er/data", "--strategy", "head"]).reply(), "data");
    assert!(!project.root.join("deep").exists());
    project.with_options("mounts = [{ host_path = '~/data', sandbox_path = 'README' }]");
    project.run(&["true"]).is_refused("would cover README, which is tracked", "does not track");
}

mod images {
    use super::*;

    test_on! { containers:
        the_container_is_labelled_and_its_configuration_holds_no_secret,
        an_image_built_for_another_user_keeps_its_home,
        an_image_with_tools_in_roots_home_works,
        an_image_with_nothing_but_sh_git_and_tar_works,
        a_root_hook_can_install_things_and_the_agent_still_cannot,
    }

    fn the_container_is_labelled_and_its_configuration_holds_no_secret(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let running = project.configure("env.TOKEN = 'tok-1a2b3c4d'").start(&[PAUSE]).paused();
        let details = project.engine(&["inspect", &project.containers()[0]]);
        let ended = running.resume().finish();
        assert_contains(&details, &format!("\"cofferdam.id\": \"{}\"", ended.text("/id")));
        assert!(!details.contains("1a2b3c4d"));
    }

    fn an_image_built_for_another_user_keeps_its_home(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let dockerfile = format!(
            "FROM {BASE_IMAGE}\nRUN echo dev:x:4321:4321::/home/dev:/bin/sh >>/etc/passwd && install -d -m 700 -o 4321 /home/dev\n\
             USER dev\nRUN umask 077 && mkdir ~/.tool && echo baked >~/.tool/state\nWORKDIR /home/dev\nENTRYPOINT [\"false\"]\nCMD [\"x\"]"
        );
        let image = build_image(sandbox, "other-user", &dockerfile, &project.home());
        let ended = project
            .run(&[
                "echo more >>~/.tool/state; echo ~; cat ~/.tool/state; commit new",
                "--image",
                &image,
            ])
            .landed();
        assert_eq!(ended.text("/reply"), "/home/dev\nbaked\nmore");
    }

    fn an_image_with_tools_in_roots_home_works(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let dockerfile = format!(
            "FROM {BASE_IMAGE}\nRUN install -D /usr/bin/id /root/.local/bin/tool\nENV PATH=/root/.local/bin:/usr/bin:/bin"
        );
        let image = build_image(sandbox, "root-tools", &dockerfile, &project.home());
        project.run(&["test $(tool -u) != 0; commit new", "--image", &image]).landed();
    }

    fn an_image_with_nothing_but_sh_git_and_tar_works(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let gather = r#"RUN cd /usr/bin && for file in /bin/sh /usr/bin/git /usr/bin/tar $(ldd sh git tar | grep -o '/[^ ]*'); do install -D $file /bare$file; done"#;
        let image = build_image(
            sandbox,
            "bare",
            &format!("FROM {BASE_IMAGE}\n{gather}\nFROM scratch\nCOPY --from=0 /bare /\nUSER 4321"),
            &project.home(),
        );
        project.configure_exactly(&format!(
            "check = 'test ! -e dirty'\nagent.command = ['sh', '-s']\n[sandbox]\n{}",
            sandbox.settings()
        ));
        let prompt = "! command -v cat && echo x >new && git add new && git commit -qm New && echo y >dirty; (while :; do :; done) &";
        let ended = project.run(&[prompt, "--image", &image]).landed();
        assert_eq!(
            project.sh(&format!("cat new; git show {}:dirty", ended.text("/uncommitted"))),
            "x\ny"
        );
    }

    fn a_root_hook_can_install_things_and_the_agent_still_cannot(sandbox: Sandbox) {
        let project = Project::new(sandbox);
        let hook = "install -o 4321 /usr/bin/id /usr/local/bin/tool; mkdir -m 700 ignored; touch ignored/made-by-root";
        project.configure(&format!(
            "hooks.sandbox.on_sandbox_ready = {{ command = '{hook}', root = true }}"
        ));
        let prompt = "test $(tool -u) != 0; touch ignored/more; grep CapEff /proc/self/status | tr -d '0\\t'";
        assert_eq!(project.run(&[prompt]).is("no-changes", "completed").text("/reply"), "CapEff:");

        project.configure("hooks.sandbox.on_sandbox_ready = { command = 'sleep 900', root = true, timeout = '1s' }");
        project.run(&["true"]).is("failed", "hook-failed");
    }
}
