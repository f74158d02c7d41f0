//! Placeholders, and the requests in which they become real keys.

use bytes::Bytes;
use cofferdam_core::{Env, Refusal, cache};
use hyper::header::{ACCEPT_ENCODING, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Uri};

use crate::policy::Destination;

/// A key goes in no other header, since an error message might quote that.
const KEY_HEADERS: [HeaderName; 4] = [
    AUTHORIZATION,
    HeaderName::from_static("x-api-key"),
    HeaderName::from_static("x-goog-api-key"),
    HeaderName::from_static("api-key"),
];
const VERSIONS: [&str; 3] = ["/v1", "/v1beta", "/v1alpha"];
/// Pi tells a subscription's token from a key by this.
const OAUTH_PREFIX: &str = "sk-ant-oat";

/// The text that every model key's placeholder contains.
pub const PLACEHOLDER_PREFIX: &str = "cofferdam-placeholder-";

/// Returns the placeholder for `key` at the gateway with this `seed`.
pub(crate) fn derive_placeholder(key: &str, seed: &str) -> String {
    let prefix = if key.starts_with(OAUTH_PREFIX) { "sk-ant-oat-" } else { "" };
    format!("{prefix}{PLACEHOLDER_PREFIX}{}", cache::digest([seed, key].concat()))
}

/// Leave to ask one service for inference, with some keys.
#[derive(Clone)]
pub(crate) struct Grant {
    /// The start of its path on the gateway.
    pub(crate) id: String,
    pub(crate) to: Destination,
    /// The service's base URL, but for the API's version, which programs add or look for.
    root: String,
    version: &'static str,
    routes: &'static [&'static str],
    /// The real keys, by what stands for them.
    keys: Env,
}

impl Grant {
    pub(crate) fn new(url: &Uri, to: Destination, routes: &'static [&'static str]) -> Self {
        let url = url.to_string();
        let url = url.trim_end_matches('/');
        let version = VERSIONS.into_iter().find(|it| url.ends_with(it)).unwrap_or_default();
        let root = url[..url.len() - version.len()].to_owned();
        Self { id: String::new(), to, root, version, routes, keys: Env::default() }
    }

    /// Takes keys on, and returns what the sandbox gets in their place. All is derived from `seed`,
    /// so that the same keys look the same for as long as one sandbox lives.
    pub(crate) fn hold(
        &mut self,
        keys: &Env,
        is_exposed: impl Fn(&str) -> bool,
        seed: &str,
    ) -> Env {
        let (mut inside, mut all) =
            (Env::default(), format!("{seed} {} {:?}", self.root, self.routes));
        for (name, key) in keys.iter().map(|(name, key)| (name, key.trim())) {
            let stand_in = match is_exposed(name) {
                true => key.to_owned(),
                false => derive_placeholder(key, seed),
            };
            all += &stand_in;
            inside.set(name, &stand_in);
            self.keys.set(stand_in, key);
        }
        self.id = cache::digest(all);
        inside
    }

    pub(crate) fn base_url(&self, port: u16) -> String {
        format!("http://127.0.0.1:{port}/{}{}", self.id, self.version)
    }

    /// Turns a request for `path`, below the grant's id, into one for the real service.
    pub(crate) fn authorize(&self, request: &mut Parts, path: &str) -> Result<(), Refusal> {
        let without_version = |version: &&str| path.strip_prefix(version)?.strip_prefix('/');
        let route = VERSIONS.iter().chain(&[""]).find_map(without_version).unwrap_or_default();
        if request.method != Method::POST || !self.routes.iter().any(|it| matches(it, route)) {
            return Err(Refusal::NotInference);
        }
        let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        if !self.keys.is_empty() {
            // Another key would let the sandbox send data to someone else's account.
            let has_own_key =
                ["key", "token", "%"].iter().any(|it| query.to_lowercase().contains(it));
            if !self.swap_keys(&mut request.headers) || has_own_key {
                return Err(Refusal::ForeignKey);
            }
        }
        // So that an error can be searched for the key.
        request.headers.remove(ACCEPT_ENCODING);
        request.uri =
            format!("{}{path}{query}", self.root).parse().map_err(|_| Refusal::NotInference)?;
        Ok(())
    }

    /// Leaves real keys in the placeholders' headers, and no other key. False if there is none.
    fn swap_keys(&self, headers: &mut HeaderMap) -> bool {
        for name in KEY_HEADERS {
            let scheme = if name == AUTHORIZATION { "Bearer " } else { "" };
            let real = headers.remove(&name).and_then(|value| {
                let (given_scheme, stand_in) =
                    value.to_str().ok()?.split_at_checked(scheme.len())?;
                let key = self
                    .keys
                    .get(stand_in)
                    .filter(|_| given_scheme.eq_ignore_ascii_case(scheme))?;
                HeaderValue::try_from([scheme, key].concat()).ok()
            });
            headers.extend(real.map(|value| (name, value)));
        }
        KEY_HEADERS.iter().any(|name| headers.contains_key(name))
    }

    /// Some services quote a key that they refuse.
    pub(crate) fn without_keys(&self, said: &[u8]) -> Bytes {
        let quoted = self.keys.iter().filter(|(_, key)| key.len() >= 8);
        let said = String::from_utf8_lossy(said).into_owned();
        quoted.fold(said, |said, (stand_in, key)| said.replace(key, stand_in)).into()
    }
}

fn matches(pattern: &str, route: &str) -> bool {
    let Some((before, after)) = pattern.split_once('*') else { return pattern == route };
    let name = route.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
    name.is_some_and(|name| {
        name.starts_with(char::is_alphanumeric)
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    })
}

#[cfg(test)]
mod tests {
    use hyper::Request;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const KEY: &str = "the-real-key";

    fn grant(url: &str, seed: &str) -> (Grant, String) {
        let url = url.parse().unwrap();
        let mut grant =
            Grant::new(&url, Destination::of(&url).unwrap(), &["messages", "models/*:ask"]);
        let inside = grant.hold(&Env::from_iter([("KEY", KEY)]), |_| false, seed);
        (grant, inside.get("KEY").unwrap().to_owned())
    }

    fn ask(
        grant: &Grant,
        method: &str,
        target: &str,
        headers: &[(&str, &str)],
    ) -> Result<Parts, Refusal> {
        let request = Request::builder().method(method).uri(target);
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let mut request = request.body(()).unwrap().into_parts().0;
        let path = request.uri.path().to_owned();
        grant.authorize(&mut request, &path).map(|()| request)
    }

    #[test]
    fn the_key_goes_only_to_inference_routes_below_the_base_url() {
        let (grant, stand_in) = grant("https://a.test/team/v1/", "seed");
        assert!(grant.base_url(1).ends_with("/v1") && !grant.base_url(1).contains("team"));
        let url = |method, target| {
            ask(&grant, method, target, &[("x-api-key", &stand_in)]).map(|it| it.uri.to_string())
        };
        assert_eq!(
            url("POST", "/v1/messages?beta=true").unwrap(),
            "https://a.test/team/v1/messages?beta=true"
        );
        assert!(url("POST", "/v1beta/models/m-2.5:ask").is_ok());
        assert_eq!(url("GET", "/v1/messages"), Err(Refusal::NotInference));
        for path in [
            "/v1/files",
            "/v1/messages/batches",
            "/v1/messages/../files",
            "//b.test/messages",
            "/models/..%2Ffiles:ask",
            "/",
        ] {
            assert_eq!(url("POST", path), Err(Refusal::NotInference), "{path}");
        }
    }

    #[test]
    fn only_this_runs_placeholder_is_swapped_and_only_where_keys_belong() {
        let [(grant, stand_in), (_, another_runs)] =
            ["one", "two"].map(|seed| grant("https://a.test", seed));
        let bearer = format!("Bearer {stand_in}");
        let sent =
            [("authorization", &*bearer), ("x-api-key", "someone-elses"), ("x-note", &stand_in)];
        let headers = ask(&grant, "POST", "/v1/messages", &sent).unwrap().headers;
        assert_eq!(headers["authorization"], "Bearer the-real-key");
        assert!(headers["x-note"] == stand_in && !headers.contains_key("x-api-key"));
        for (target, key) in
            [("/messages", &*another_runs), ("/messages", ""), ("/messages?key=other", &stand_in)]
        {
            assert_eq!(
                ask(&grant, "POST", target, &[("x-api-key", key)]).err(),
                Some(Refusal::ForeignKey)
            );
        }
        assert_eq!(grant.without_keys(b"bad: the-real-key"), format!("bad: {stand_in}"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2048, ..Default::default() })]

        #[test]
        fn no_path_leads_anywhere_else(path in r"/(v1/)?(models/|messages|m|\.\.|/|@|%2e|:ask|;){0,4}") {
            let (grant, stand_in) = grant("https://a.test", "seed");
            if let Ok(request) = ask(&grant, "POST", &path, &[("x-api-key", &stand_in)]) {
                let route = request.uri.path().trim_start_matches("/v1");
                prop_assert_eq!(request.uri.host(), Some("a.test"));
                prop_assert!(route == "/messages" || (route.starts_with("/models/m") && route.matches('/').count() == 2));
            }
        }
    }
}
