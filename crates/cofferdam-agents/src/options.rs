//! The options that every agent program has.

use cofferdam_core::{Env, Error, ErrorKind, Interface, Launch, Result};

#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    pub(crate) model: Option<String>,
    pub(crate) effort: Option<String>,
    pub(crate) permission_mode: Option<String>,
    pub(crate) args: Vec<String>,
    pub(crate) env: Env,
    pub(crate) has_own_login: bool,
}

/// The names of permission modes, and their arguments. The first is the one that never asks.
pub(crate) type Modes = &'static [(&'static str, &'static [&'static str])];

impl Options {
    /// The arguments for the model and the permission mode, and the user's own.
    pub(crate) fn common(&self, title: &str, modes: Modes, launch: &Launch) -> Result<Vec<String>> {
        for (key, value) in [("model", &self.model), ("effort", &self.effort)] {
            if value.as_ref().is_some_and(|it| it.trim().is_empty() || it.starts_with('-')) {
                let message = format!("`{key}` is empty, or starts with a dash");
                return refuse(message, "give it a name, or leave it out; flags belong in `args`");
            }
        }
        let permissions = self.permissions(title, modes, launch)?.iter().map(|&arg| arg.to_owned());
        let model = self.model.iter().flat_map(|model| ["--model".to_owned(), model.clone()]);
        Ok(model.chain(permissions).chain(self.args.clone()).collect())
    }

    pub(crate) fn effort_as(&self, flag: &str) -> Option<String> {
        self.effort.as_ref().map(|effort| format!("{flag}={}", effort.to_lowercase()))
    }

    fn permissions(&self, title: &str, modes: Modes, launch: &Launch) -> Result<&[&str]> {
        let Some(wanted) = &self.permission_mode else {
            let should_ask =
                matches!(launch.interface, Interface::Terminal { is_confined: false, .. });
            return Ok(modes.first().filter(|_| !should_ask).map_or(&[], |(_, args)| args));
        };
        let plain = |name: &str| name.replace(['-', '_'], "").to_lowercase();
        if let Some((_, args)) = modes.iter().find(|(name, _)| plain(name) == plain(wanted)) {
            return Ok(args);
        }
        let names: Vec<&str> = modes.iter().map(|(name, _)| *name).collect();
        let hint = match names.join(", ") {
            names if names.is_empty() => "it never asks, so leave `permission_mode` out".into(),
            names => format!("choose from {names}"),
        };
        refuse(format!("{title} has no permission mode {wanted:?}"), &hint)
    }
}

pub(crate) fn refuse<T>(message: String, hint: &str) -> Result<T> {
    Err(Error::new(ErrorKind::Config, message).with_hint(hint))
}

/// Declares an adapter's type and its builder methods.
macro_rules! adapter {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default)]
        pub struct $name($crate::options::Options);

        impl $name {
            /// The agent with a model's name or alias. `default()` leaves the choice to the program.
            pub fn new(model: impl Into<String>) -> Self {
                Self($crate::options::Options { model: Some(model.into()), ..Default::default() })
            }

            /// Sets how hard the model thinks, by the program's own name for it, such as `high`.
            #[must_use]
            pub fn effort(mut self, level: impl Into<String>) -> Self {
                self.0.effort = Some(level.into());
                self
            }

            /// Sets what the program may do unasked. In a sandbox, the default is everything.
            #[must_use]
            pub fn permission_mode(mut self, mode: impl Into<String>) -> Self {
                self.0.permission_mode = Some(mode.into());
                self
            }

            /// Adds arguments for the program.
            #[must_use]
            pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
                self.0.args.extend(args.into_iter().map(Into::into));
                self
            }

            /// Sets a variable for this agent alone.
            #[must_use]
            pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
                self.0.env.set(name, value);
                self
            }

            /// Says that the program has a login of its own in the sandbox, so no key is looked for.
            #[must_use]
            pub fn own_login(mut self, has_one: bool) -> Self {
                self.0.has_own_login = has_one;
                self
            }
        }
    };
}
