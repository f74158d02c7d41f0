//! The built-in sandboxes, and kinds that share their settings' names.

use super::{complaint, sandbox};

#[track_caller]
fn kind(settings: &str, flag: Option<&str>) -> String {
    sandbox(settings, flag, None).unwrap()["kind"].as_str().unwrap().to_owned()
}

#[test]
fn settings_imply_the_kind_that_has_the_most_of_them() {
    assert_eq!(kind("hosts = 'a'\nmounts = []", None), "ssh");
    assert_eq!(kind("create = 'a'\ndestroy = 'b'", None), "vm");
    assert_eq!(kind("create = ['a']\nenter = 'b'", None), "script");
    assert!(["docker", "podman"].contains(&&*kind("memory = '1g'", None)));
    assert!(["docker", "podman"].contains(&&*kind("image = 'a'", None)));
}

#[test]
fn engine_beats_the_files_kind_but_not_a_flag() {
    assert_eq!(kind("engine = 'docker'", None), "docker");
    assert_eq!(kind("engine = 'Podman'", None), "podman");
    assert_eq!(kind("kind = 'docker'\nengine = 'podman'", None), "podman");
    assert_eq!(kind("engine = 'podman'", Some("docker")), "docker");
    assert_eq!(kind("engine = 'docker'", Some("podman")), "podman");
    assert_eq!(
        complaint(sandbox("kind = 'podman'\nengine = 'docker'", None, None)),
        "`kind` is podman, but `engine` is docker / remove `engine`"
    );
}

#[test]
fn a_flag_takes_from_the_file_what_applies_to_its_sandbox() {
    let pod = "kind = 'pod'\nimage = 'a'\ncpus = '500m'\nzones = 'z'";
    assert_eq!(sandbox(pod, Some("docker"), None).unwrap()["image"], "a");
    assert_eq!(kind(pod, Some("none")), "none");
    let context = |file, flag| sandbox(file, Some(flag), None).unwrap()["context"].clone();
    assert!(context("kind = 'hetzner'\ncontext = 'a'", "kubernetes").is_null());
    assert_eq!(context("kind = 'kubernetes'\ncontext = 'a'", "kubernetes"), "a");
    let taken = sandbox("kind = 'docker'\nimage = 'a'\ncpus = 1.5", Some("pod"), None).unwrap();
    assert_eq!((taken["image"].as_str(), taken["cpus"].as_str()), (Some("a"), None));
    assert!(
        complaint(sandbox("kind = 'none'\ncpus = 'many'", Some("docker"), None))
            .starts_with("c.toml, line 3: found text in quotes")
    );
}

#[test]
fn an_image_from_a_flag_replaces_the_files_recipe() {
    let settings = "kind = 'docker'\ncontainerfile = 'File'";
    assert_eq!(sandbox(settings, None, None).unwrap()["dockerfile"], "File");
    assert!(sandbox(settings, None, Some("a")).unwrap()["dockerfile"].is_null());
}

#[test]
fn a_setting_of_other_kinds_names_them() {
    assert_eq!(
        complaint(sandbox("kind = 'none'\nttl = '1h'", None, None)),
        "`ttl` does not apply to the sandbox `none` / leave it out, or use --sandbox hetzner or vm or gibil or kubernetes"
    );
    assert_eq!(
        complaint(sandbox("kind = 'dokcer'", None, None)),
        "c.toml, line 2: unknown choice `dokcer` / did you mean `docker`?"
    );
}

#[test]
fn each_built_in_is_rebuilt_from_its_record() {
    for settings in [
        "kind = 'native'",
        "kind = 'none'",
        "kind = 'docker'\nfrom = 'a'\ninstall = 'b'\nselinux_label = 'Z'\nroot = true",
        "kind = 'podman'\nhost = 'tcp://a:1'\nuserns = 'off'\ncontainer_uid = 5",
        "hosts = ['a', { address = 'b' }]\nidentity_file = 'key'\nknown_hosts = '~/hosts'",
        "create = 'a'\ndestroy = 'b'\nreconnect_timeout = '1s'",
        "kind = 'gibil'\nreconnect_timeout = '1s'",
        "namespace = 'a'\nkubeconfig = 'b'\ncontext = 'c'\nimage = 'd'",
        "create = 'a'\nexec = 'b'\ndestroy = 'c'\noffline = true",
    ] {
        let recorded = sandbox(settings, None, None).unwrap();
        let rebuilt = crate::config::provider_from("/other".as_ref(), &recorded).unwrap();
        assert_eq!(rebuilt.settings(), recorded);
    }
}
