//! What a pod is made of, and who makes it.

use cofferdam::{Provider, RunId};
use cofferdam_core::{Mount, Processor, SandboxSpec, TOOLCHAIN_IMAGE};
use cofferdam_kubernetes::Kubernetes;
use serde_json::json;

use super::in_new_namespace;
use crate::support::{
    BASE_IMAGE, PAUSE, Sandbox, assert_contains, build_image, cluster, cofferdam, task, unique,
    wait_until,
};

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_pod_has_its_options_and_no_token_or_secret() {
    let project = in_new_namespace("options");
    let class = &project.namespace;
    project.apply(&format!(
        "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {{name: {class}}}\nhandler: runc"
    ));
    project.write(
        "pod.yaml",
        "\u{feff}metadata:\r\n  labels: {team: blue}\r\nspec:\r\n  containers:\r\n  - name: sandbox\r\n    env: [{name: PLAIN, value: theirs}]\r\n",
    );
    project.with_pod_options(&format!(
        "memory = '512m'\ncpus = 0.5\nttl = '2h'\nruntime_class = '{class}'\nenv.SECRET = 'hush-{class}'\n\
         node_selector = {{ 'kubernetes.io/hostname' = 'lab' }}\npod_template = 'pod.yaml'"
    ));
    let look = "id -u; echo $PLAIN ${#SECRET}; ls /var/run/secrets 2>/dev/null || :; touch ~/.x; git config user.name";
    let running = project.start(&[&format!("{look}; {PAUSE}")]).paused();
    let pod = cluster::list(class, "pods").remove(0);
    assert_eq!(
        project.policies()[0]["metadata"]["ownerReferences"][0]["uid"],
        pod["metadata"]["uid"]
    );
    assert_eq!(running.resume().finish().reply(), "1000\ntheirs 23\nTest User\npaused-here");

    let spec = &pod["spec"];
    assert_eq!(
        spec["containers"][0]["resources"]["limits"],
        json!({"cpu": "500m", "memory": "512Mi"})
    );
    assert_eq!(
        (&spec["activeDeadlineSeconds"], &spec["runtimeClassName"]),
        (&json!(7200), &json!(class))
    );
    assert_eq!(
        [&spec["nodeSelector"]["kubernetes.io/hostname"], &pod["metadata"]["labels"]["team"]],
        ["lab", "blue"]
    );
    let seen_by_the_cluster = json!([pod, project.requests()]).to_string();
    assert!(!seen_by_the_cluster.contains("hush-") && !seen_by_the_cluster.contains("PLAIN+"));
    assert!(project.policies().is_empty());
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn what_keeps_a_pod_from_being_made_is_named() {
    let project = in_new_namespace("refusals");
    project.set_quota(json!({"limits.memory": "2Gi"}));
    project.write("misspelt.yaml", "spec: {tolerashuns: []}");
    project.write("root.yaml", "spec: {securityContext: {runAsUser: 0}}");
    project.write("../broken.conf", "users:\n- name: a\n  user: {token: hush-hush\n- [");
    for (options, message, hint) in [
        ("image = ''", "there is no `image`", "sh, git, tar"),
        ("memory = 'lots'", "`memory` takes a size", "units"),
        ("memory = '3g'", "one pod alone is more than the quota team", "lower `memory`"),
        ("runtime_class = 'none'", r#"RuntimeClass "none" not found"#, "[sandbox]"),
        ("pod_template = 'misspelt.yaml'", r#"unknown field "spec.tolerashuns""#, "`pod_template`"),
        ("pod_template = 'root.yaml'", "violates PodSecurity", "`pod_template`"),
        ("context = 'lba'", r#"no context "lba""#, "this one has: lab"),
        ("server = 'https://other.test'", "meant to be https://other.test", "KUBECONFIG"),
        ("kubeconfig = '../broken.conf'", "the kubeconfig is not valid at line", "kubectl config"),
        ("namespace = 'default'", r#"a permission is missing to create a pod"#, "Role"),
        (
            "image = 'localhost:5000/absent:1'",
            "localhost:5000/absent:1 cannot be pulled",
            "`pull_secrets`",
        ),
        ("image = 'cofferdam-test-pause'", r#"cannot start"#, "needs sh"),
    ] {
        let ended = project.with_pod_options(options).run(&["true"]);
        ended.is_refused(message, hint);
        assert!(!ended.stderr.contains("hush"));
    }
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn a_missing_permission_is_named_by_a_run_and_by_doctor() {
    let project = in_new_namespace("lacking");
    let remove = |path: &str| {
        project.kubectl(&format!(
            r#"patch role cofferdam --type json -p [{{"op":"remove","path":"/rules/{path}"}}]"#
        ))
    };
    remove("2");
    project.run(&["true"]).is_refused(r#"cannot list resource "networkpolicies""#, "Role");
    project.run(&["commit new", "--egress", "allow-all"]).landed();
    remove("1");
    project.run(&["true", "--egress", "allow-all"]).is_refused(r#"resource "pods/exec""#, "Role");
    let doctor = project.cofferdam(&["doctor"]);
    assert_contains(
        doctor.stdout,
        "you may not create pods/exec, get pods/exec, create networkpolicies",
    );
    assert_eq!(doctor.code, Some(1));
}

#[tokio::test]
#[ignore = "needs the lab: cargo xtask test"]
async fn a_private_image_is_pulled_with_its_secret_and_a_toolchain_gets_the_right_processor() {
    let mut project = in_new_namespace("private");
    let image = format!("localhost:5000/{}:1", unique());
    project.set("DOCKER_CONFIG", project.home().display().to_string());
    project.sh(&format!(
        "mkdir -p ../image/bin; cp /bin/busybox ../image/bin; for tool in sh mkdir; do ln -s busybox ../image/bin/$tool; done
         tar -C ../image -c . | docker import -c 'ENV PATH=/bin' - {image}
         echo lab-password | docker login --username lab --password-stdin localhost:5000; docker push {image}"
    ));
    project.kubectl("create secret docker-registry login --docker-server localhost:5000 --docker-username lab --docker-password lab-password");
    let provider = Kubernetes::new().kubeconfig(cluster::developer()).namespace(&project.namespace);
    let provider = provider.image(&image).memory("64m").pull_secret("login");
    let place = cofferdam::Project::new(&project.root);
    let mut spec = SandboxSpec::new(RunId::generate(), place, "".into(), Mount::writable("", ""));
    provider.create(&spec).await.unwrap();
    provider.destroy(&spec.id).await.unwrap();

    let socket = cluster::file("containerd.sock");
    project.sh(&format!(
        "ctr -a {} -n k8s.io images tag --force {image} docker.io/library/{TOOLCHAIN_IMAGE}",
        socket.display()
    ));
    spec.processor = Some(Processor::named(std::env::consts::ARCH));
    provider.create_toolchain(&spec).await.unwrap();
    let pod = cluster::list(&project.namespace, "pods").remove(0);
    assert_eq!(pod["spec"]["containers"][0]["image"], TOOLCHAIN_IMAGE);
    assert!(pod["spec"]["nodeSelector"]["kubernetes.io/arch"].is_string());
    provider.destroy(&spec.id).await.unwrap();
}

#[test]
#[ignore = "needs the lab: cargo xtask test"]
fn the_documented_job_runs_a_backlog_from_inside_the_cluster() {
    let project = in_new_namespace("job");
    project.sh(&format!("mkdir ../image; strip -o ../image/cofferdam {}", cofferdam().display()));
    let recipe = format!("FROM {BASE_IMAGE}\nCOPY cofferdam /usr/local/bin/");
    let image = build_image(Sandbox::Docker, "runner", &recipe, &project.outside("image"));
    cluster::load(&image);

    project.configure_sandbox(
        "",
        &format!("kind = 'kubernetes'\nimage = '{BASE_IMAGE}'\nmemory = '256m'"),
    );
    project.write("tasks.jsonl", format!("{}\n{}\n", task(1, "commit one"), task(2, "commit two")));
    project.sh(
        "mkdir .cofferdam; cp ../config.toml .cofferdam; git add -A; git commit -qm Tasks
         mkdir -p ../volume/home; git clone -q . ../volume/repository; chmod -R a+rwX ../volume; chmod a+x ..
         git config -f ../volume/home/.gitconfig safe.directory '*'",
    );
    let (name, volume) = (&project.namespace, project.outside("volume"));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name});
    let disk = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": volume}, "claimRef": {"namespace": name, "name": "cofferdam"}});
    let page = include_str!("../../../../docs/kubernetes.md");
    let job = page
        .split("```")
        .filter_map(|it| it.strip_prefix("yaml\n"))
        .find(|it| it.contains("kind: Job"))
        .unwrap();
    project.kubectl("create secret generic model-keys");
    project.apply(&format!(
        "---\n{}\n---\n{}\n---\n{}",
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": disk}),
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "cofferdam"}, "spec": claim}),
        job.replace("registry.example/cofferdam:1", &format!("{image}:latest\n          imagePullPolicy: Never")),
    ));
    let mut phase = String::new();
    wait_until("the job has ended", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        let pods = cluster::list(name, "pods");
        let job = pods.iter().find(|pod| pod["metadata"]["labels"]["job-name"] == "backlog");
        phase = job.map(|pod| pod["status"]["phase"].to_string()).unwrap_or_default();
        phase.contains("Succeeded") || phase.contains("Failed")
    });
    assert!(phase.contains("Succeeded"), "{}", project.kubectl("logs job/backlog"));
    assert_eq!(project.sh("cd ../volume/repository; cat one two"), "one\ntwo");
}
