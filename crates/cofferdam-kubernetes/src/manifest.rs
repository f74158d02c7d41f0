//! A sandbox's pod: the defaults, then the user's template, then the options.

use std::path::Path;

use cofferdam_core::{Result, SandboxSpec, read_text};
use serde_json::{Value, json};

use crate::options::{Options, mistake};
use crate::pod::{CONTAINER, ID_LABEL, name_for};

/// An `emptyDir`, which outlives a container that is killed for memory.
pub(crate) const FOLDER: &str = "/cofferdam";
const VOLUME: &str = "cofferdam";
const DEFAULT_MEMORY: &str = "4Gi";
/// The ordinary user of most images that have one.
const USER: u32 = 1000;

/// The user's template, or an empty one.
pub(crate) fn template(options: &Options, checkout: &Path) -> Result<Value> {
    let Some(path) = options.pod_template.as_ref().map(|path| checkout.join(path)) else {
        return Ok(json!({}));
    };
    let refuse = |problem: String| {
        mistake(
            format!("{} {problem}", path.display()),
            "`pod_template` takes one Pod manifest, with `metadata` and `spec`",
        )
    };
    let text = read_text(&path).map_err(|error| mistake(&error, "correct `pod_template`"))?;
    let template: Value = serde_saphyr::from_str(&text)
        .map_err(|fault| refuse(format!("is not valid: {}", fault.without_snippet())))?;
    let has_form = |pointer, is: fn(&Value) -> bool| template.pointer(pointer).is_none_or(is);
    let is_list_of_tables =
        |it: &Value| it.as_array().is_some_and(|it| it.iter().all(Value::is_object));
    let is_pod = template.is_object()
        && has_form("/kind", |kind| kind == "Pod")
        && ["/metadata", "/spec"].iter().all(|at| has_form(at, Value::is_object))
        && has_form("/spec/containers", is_list_of_tables);
    if is_pod { Ok(template) } else { Err(refuse("is not a Pod".into())) }
}

pub(crate) fn pod(options: &Options, mut template: Value, spec: &SandboxSpec) -> Result<Value> {
    let mut containers = take_list(&mut template, "/spec/containers");
    let theirs = containers.iter().position(|container| container["name"] == CONTAINER);
    let theirs = theirs.map_or(json!({}), |position| containers.remove(position));
    containers.insert(0, container(options, theirs)?);

    let mut volumes = take_list(&mut template, "/spec/volumes");
    volumes.push(json!({"name": VOLUME, "emptyDir": {}}));
    let mut secrets = take_list(&mut template, "/spec/imagePullSecrets");
    secrets.extend(options.pull_secrets.iter().map(|name| json!({"name": name})));

    let defaults = json!({"spec": {
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 60,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }});
    let fixed = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name_for(&spec.id),
            "labels": {ID_LABEL: spec.id},
            "annotations": {"cofferdam.checkout": spec.project.checkout.to_string_lossy()},
        },
        "spec": {
            "activeDeadlineSeconds": options.ttl().duration().as_secs(),
            "automountServiceAccountToken": false,
            "restartPolicy": "Always",
            "hostNetwork": false,
            "hostPID": false,
            "shareProcessNamespace": false,
        },
    });
    let mut chosen = json!({"spec": {
        "containers": containers, "volumes": volumes, "imagePullSecrets": secrets,
        "nodeSelector": options.node_selector,
    }});
    if let Some(class) = &options.runtime_class {
        chosen["spec"]["runtimeClassName"] = json!(class);
    }
    layer(defaults, &template, &chosen, &fixed)
}

fn container(options: &Options, mut theirs: Value) -> Result<Value> {
    let mut mounts = take_list(&mut theirs, "/volumeMounts");
    mounts.push(json!({"name": VOLUME, "mountPath": FOLDER}));
    let defaults = json!({
        "imagePullPolicy": "IfNotPresent",
        "resources": {"limits": {"memory": DEFAULT_MEMORY}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let fixed = json!({
        "name": CONTAINER,
        "command": ["sh", "-c", include_str!("idle.sh")],
        "args": [],
        "stdin": true,
        "stdinOnce": false,
    });
    let mut chosen = json!({"volumeMounts": mounts, "resources": {"limits": {}}});
    if let Some(image) = &options.image {
        chosen["image"] = json!(image);
    }
    if let Some(bytes) = options.memory_bytes()? {
        chosen["resources"]["limits"]["memory"] = json!(in_binary_units(bytes));
    }
    if let Some(cpus) = options.cpus {
        chosen["resources"]["limits"]["cpu"] = json!(format!("{:.0}m", cpus * 1000.0));
    }
    let container = layer(defaults, &theirs, &chosen, &fixed)?;
    if container["image"].as_str().is_none_or(|image| image.trim().is_empty()) {
        return Err(mistake(
            "there is no `image`",
            "name one that the cluster can pull, with sh, git, tar and the agent in it; docs/kubernetes.md shows how to make one",
        ));
    }
    Ok(container)
}

/// Merges each layer into the one before. The template must agree with what is `fixed`.
fn layer(mut merged: Value, template: &Value, chosen: &Value, fixed: &Value) -> Result<Value> {
    if let Some(field) = first_difference(template, fixed) {
        return Err(mistake(
            format!("`pod_template` sets `{field}`, which Cofferdam must set itself"),
            "leave it out",
        ));
    }
    [template, chosen, fixed].into_iter().for_each(|layer| json_patch::merge(&mut merged, layer));
    Ok(merged)
}

fn first_difference<'a>(template: &Value, fixed: &'a Value) -> Option<&'a str> {
    fixed.as_object()?.iter().find_map(|(field, ours)| match template.get(field)? {
        theirs if ours.is_object() => first_difference(theirs, ours),
        theirs => (theirs != ours).then_some(field.as_str()),
    })
}

/// A merge would replace a list, and these are added to. One item may stand for a list.
fn take_list(value: &mut Value, pointer: &str) -> Vec<Value> {
    match value.pointer_mut(pointer).map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(Value::Null) | None => Vec::new(),
        Some(item) => vec![item],
    }
}

/// To Kubernetes, `512m` is half a byte.
fn in_binary_units(bytes: u64) -> String {
    let size = cofferdam_core::format_size(bytes).to_uppercase();
    if size.ends_with(char::is_alphabetic) { size + "i" } else { size }
}

/// The end of the sentence "1 process killed at ...".
pub(crate) fn memory_limit(pod: &Value) -> String {
    let limit = pod["spec"]["containers"][0]["resources"]["limits"]["memory"].as_str();
    let limit = limit.map_or("memory".into(), |it| it.to_lowercase().replace('i', ""));
    format!("the {limit} limit; raise `memory` for the kubernetes sandbox")
}

#[cfg(test)]
mod tests {
    use cofferdam_core::{Mount, Project, RunId};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Kubernetes;

    fn made(provider: Kubernetes, template_text: &str) -> Result<Value> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("pod.yaml"), template_text).unwrap();
        let (project, mount) = (Project::new(folder.path()), Mount::writable("", ""));
        let spec = SandboxSpec::new(RunId::generate(), project, "".into(), mount);
        let options = provider.pod_template("pod.yaml").options;
        pod(&options, template(&options, folder.path())?, &spec)
    }

    #[test]
    fn options_beat_the_template_and_the_template_the_defaults() {
        let template = "
            spec:
              securityContext: {runAsUser: null}
              nodeSelector: {pool: a, zone: z}
              volumes: [{name: cache, emptyDir: {}}]
              containers:
                - {name: db, image: postgres}
                - name: sandbox
                  image: theirs
                  volumeMounts: [{name: cache, mountPath: /cache}]
                  resources: {limits: {memory: 1Gi, cpu: 3}, requests: {memory: 100Mi}}";
        let provider = Kubernetes::new().memory("1.5g").node_selector("pool", "b").pull_secret("s");
        let spec = &made(provider, template).unwrap()["spec"];
        assert_eq!(
            spec["nodeSelector"],
            json!({"kubernetes.io/os": "linux", "pool": "b", "zone": "z"})
        );
        assert_eq!(spec["securityContext"].get("runAsUser"), None);
        assert_eq!(spec["securityContext"]["runAsNonRoot"], true);
        assert_eq!(spec["imagePullSecrets"], json!([{"name": "s"}]));
        assert_eq!(spec["volumes"].as_array().unwrap().len(), 2);
        let (sandbox, other) = (&spec["containers"][0], &spec["containers"][1]);
        assert_eq!([&sandbox["image"], &other["image"]], ["theirs", "postgres"]);
        assert_eq!(sandbox["volumeMounts"].as_array().unwrap().len(), 2);
        assert_eq!(
            sandbox["resources"],
            json!({"limits": {"memory": "1536Mi", "cpu": 3}, "requests": {"memory": "100Mi"}})
        );
    }

    #[test]
    fn a_template_cannot_undo_what_a_sandbox_needs() {
        for (template, field) in [
            ("spec: {automountServiceAccountToken: true}", "`automountServiceAccountToken`"),
            ("spec: {hostNetwork: true}", "`hostNetwork`"),
            ("metadata: {labels: {cofferdam.id: x}}", "`cofferdam.id`"),
            ("spec: {containers: [{name: sandbox, command: [x]}]}", "`command`"),
            ("kind: Deployment", "is not a Pod"),
            ("a: b\n---\nc: d", "is not valid"),
        ] {
            let error = made(Kubernetes::new().image("i"), template).unwrap_err();
            assert!(error.message.contains(field), "{error}");
        }
        made(Kubernetes::new().image("i"), "spec: {automountServiceAccountToken: false}").unwrap();
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_template_is_refused_or_leaves_the_pod_in_hand(
            text in r"((spec|metadata|labels|containers|volumes|resources|limits|name|hostNetwork): (\{|\[\{)?){1,4}(sandbox|true|null|1)?[\}\]]{0,5}"
        ) {
            match made(Kubernetes::new().image("i").memory("1g"), &text) {
                Ok(pod) => {
                    prop_assert_eq!(&pod["spec"]["hostNetwork"], false);
                    prop_assert!(pod["metadata"]["labels"][ID_LABEL].is_string());
                }
                Err(error) => prop_assert!(error.hint.is_some()),
            }
        }
    }
}
