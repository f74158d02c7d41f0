use crate::Env;

/// What one start of an agent is for, and the way to its keys.
#[derive(Debug)]
#[non_exhaustive]
pub struct Launch {
    /// Who talks to the program.
    pub interface: Interface,
    /// The conversation to go on with. It is in the sandbox by the time that the program starts.
    pub continuation: Option<Continuation>,
    /// A fresh UUID, for a program that lets its caller name a new conversation. If the program
    /// reports no id, its conversation is looked for under this one.
    pub new_id: String,
    /// The US dollars that are left of the budget, for a program that can stop itself.
    pub cost_limit: Option<f64>,
    /// Text to add to the model's system prompt, also when a conversation is continued. It is set only
    /// for an agent with [`InstructionChannel::SystemPrompt`](crate::InstructionChannel), and holds no secret.
    pub instructions: Option<String>,
    given: Env,
    host: fn(&str) -> Option<String>,
    found: Env,
    model_hosts: Vec<String>,
}

/// Who talks to an agent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Interface {
    /// Cofferdam does: the prompt is on stdin, and stdout is parsed.
    Unattended,
    /// A person does, in the program's own interface.
    Terminal {
        /// Their first message.
        prompt: Option<String>,
        /// False where there is no sandbox, so that the program should ask before it acts.
        is_confined: bool,
    },
}

/// How to go on with the conversation that has this id.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Continuation {
    /// Add to it.
    Resume(String),
    /// Start another that has its history, and leave it as it is.
    Fork(String),
}

impl Continuation {
    /// The conversation's id.
    pub fn id(&self) -> &str {
        let (Self::Resume(id) | Self::Fork(id)) = self;
        id
    }
}

impl Launch {
    /// An unattended start of a new conversation, with the variables that the user gave to the run,
    /// and a way to look up the host's.
    pub fn new(given: Env, host: fn(&str) -> Option<String>) -> Self {
        let random = fastrand::u128(..).to_le_bytes();
        Self {
            interface: Interface::Unattended,
            continuation: None,
            new_id: uuid::Builder::from_random_bytes(random).into_uuid().to_string(),
            cost_limit: None,
            instructions: None,
            given,
            host,
            found: Env::default(),
            model_hosts: Vec::new(),
        }
    }

    /// Looks up alternatives, such as the names that a key may go by. It returns those that the user
    /// gave to the run or, if none, those that the host has. Their values are redacted from then on.
    ///
    /// For a real start, a key is a placeholder and a base URL leads to the gateway.
    pub fn find(&mut self, names: &[&str]) -> Env {
        let pick = |value_of: &dyn Fn(&str) -> Option<String>| -> Env {
            let present = |&name| Some((name, value_of(name).filter(|value| !value.is_empty())?));
            names.iter().filter_map(present).collect()
        };
        let mut picked = pick(&|name| self.given.get(name).map(str::to_owned));
        if picked.is_empty() {
            picked = pick(&self.host);
        }
        picked.iter().for_each(|(name, value)| self.found.set(name, value));
        picked
    }

    /// Whether the user gave this variable to the run. If so, the program gets it anyway.
    pub fn is_given(&self, name: &str) -> bool {
        self.given.get(name).is_some_and(|value| !value.is_empty())
    }

    /// The names of the variables that the user gave to the run.
    pub fn given_names(&self) -> Vec<String> {
        self.given.iter().map(|(name, _)| name.to_owned()).collect()
    }

    /// All that [`find`](Self::find) has returned.
    pub fn found(&self) -> &Env {
        &self.found
    }

    /// Says that the program goes to these hosts for its model, with a login or a key that the
    /// gateway does not broker. They are then open under every policy. `*.domain` is allowed.
    pub fn reach(&mut self, hosts: &[&str]) {
        self.model_hosts.extend(hosts.iter().map(|&host| host.to_owned()));
    }

    /// All that [`reach`](Self::reach) was told.
    pub fn model_hosts(&self) -> &[String] {
        &self.model_hosts
    }

    /// Whether no person is there.
    pub fn is_unattended(&self) -> bool {
        self.interface == Interface::Unattended
    }
}
