//! Which request does what.

use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::listing::Query;
use crate::project::Project;
use crate::{Fault, Request, actions, catalog, servers, ssh_keys};

/// Returns the reply's status and body.
pub(crate) fn follow(
    project: &Project,
    request: &Request,
    fault: Option<Fault>,
) -> Result<(u16, Value)> {
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let (query, body) = (Query::parse(query), &request.body);
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let id = || segments[1].parse().map_err(|_| Error::not_found("route"));
    Ok(match (request.method.as_str(), &segments[..]) {
        ("GET", ["ssh_keys"]) => (200, query.page("ssh_keys", ssh_keys::all(project))?),
        ("POST", ["ssh_keys"]) => (201, json!({"ssh_key": ssh_keys::create(project, body)?})),
        ("GET", ["ssh_keys", _]) => (200, json!({"ssh_key": ssh_keys::get(project, id()?)?})),
        ("DELETE", ["ssh_keys", _]) => {
            ssh_keys::delete(project, id()?)?;
            (204, Value::Null)
        }
        ("GET", ["servers"]) => (200, query.page("servers", servers::all(project))?),
        ("POST", ["servers"]) => (201, servers::create(project, body, fault)?),
        ("GET", ["servers", _]) => (200, json!({"server": servers::get(project, id()?)?})),
        ("DELETE", ["servers", _]) => {
            (200, json!({"action": servers::delete(project, id()?, fault)?}))
        }
        ("POST", ["servers", _, "actions", "poweron"]) => {
            (201, json!({"action": servers::power_on(project, id()?, fault)?}))
        }
        ("GET", ["actions", _]) => (200, json!({"action": actions::get(project, id()?)?})),
        ("GET", ["server_types"]) => (200, query.page("server_types", catalog::server_types())?),
        ("GET", ["pricing"]) => (200, json!({"pricing": catalog::pricing()})),
        _ => return Err(Error::not_found("route")),
    })
}
