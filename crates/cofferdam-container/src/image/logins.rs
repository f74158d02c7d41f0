//! The user's registry logins. The engine has none of its own: a build is sent them all.

use std::collections::HashMap;
use std::path::PathBuf;

use bollard::auth::DockerCredentials;
use docker_credential::DockerCredential;
use serde_json::Value;

/// The logins of `files` and then of Docker's own, by server. A login that cannot be read is left
/// out, since the build may not need it.
pub(super) fn all(files: &[PathBuf]) -> HashMap<String, DockerCredentials> {
    let docker = std::env::var_os("DOCKER_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let mut logins = HashMap::new();
    for file in files.iter().cloned().chain(docker.map(|folder| folder.join("config.json"))) {
        let Ok(text) = std::fs::read(file) else { continue };
        let settings: Value = serde_json::from_slice(&text).unwrap_or_default();
        for server in ["auths", "credHelpers"]
            .iter()
            .filter_map(|section| settings[section].as_object())
            .flat_map(|servers| servers.keys())
        {
            if !logins.contains_key(server)
                && let Ok(credential) =
                    docker_credential::get_credential_from_reader(&text[..], server)
            {
                logins.insert(server.clone(), for_api(server, credential));
            }
        }
    }
    logins
}

fn for_api(server: &str, credential: DockerCredential) -> DockerCredentials {
    let base = DockerCredentials { serveraddress: Some(server.to_owned()), ..Default::default() };
    match credential {
        DockerCredential::IdentityToken(token) => {
            DockerCredentials { identitytoken: Some(token), ..base }
        }
        DockerCredential::UsernamePassword(name, password) => {
            DockerCredentials { username: Some(name), password: Some(password), ..base }
        }
    }
}
