//! `cofferdam backlog`, for tests.

use std::process::Command;

use serde_json::{Value, json};

use super::{Ended, Project, Running};

/// A task whose prompt is a script. What is said to the agent after that is not run.
pub fn task(id: impl ToString, script: &str) -> Value {
    json!({"id": id.to_string(), "prompt": format!("{script}\nexit")})
}

pub fn after(mut task: Value, earlier: &[&str]) -> Value {
    task["after"] = earlier.into();
    task
}

impl Project {
    pub fn backlog_cli(&self, tasks: &[Value]) -> Command {
        self.write(
            "../tasks.jsonl",
            tasks.iter().map(|task| format!("{task}\n")).collect::<String>(),
        );
        self.configured(&["backlog", "../tasks.jsonl"])
    }

    pub fn start_backlog(&self, tasks: &[Value], args: &[&str]) -> Running<'_> {
        Running::start(self, self.backlog_cli(tasks).arg("--json").args(args))
    }

    /// Runs to the end, and checks that nothing is left behind.
    #[track_caller]
    pub fn backlog(&self, tasks: &[Value], args: &[&str]) -> Ended {
        self.start_backlog(tasks, args).finish()
    }
}

impl Ended {
    pub fn tasks(&self) -> &[Value] {
        self.report["tasks"].as_array().expect(&self.stderr)
    }

    /// Checks the exit status, and each task's outcome or, if that is `parked`, its stop.
    #[track_caller]
    pub fn ends(self, code: i32, expected: &str) -> Self {
        let word = |task: &Value| match task["outcome"].as_str().unwrap() {
            _ if task["skipped"] == true && task["error"].is_null() => "skipped".to_owned(),
            "parked" => task["stop"].as_str().unwrap().to_owned(),
            outcome => outcome.to_owned(),
        };
        let words: Vec<String> = self.tasks().iter().map(word).collect();
        assert_eq!((self.code, &*words.join(" ")), (Some(code), expected), "{}", self.stderr);
        self
    }

    /// Checks that no task was started, and why.
    #[track_caller]
    pub fn starts_nothing(&self, message: &str, hint: &str) {
        self.is_denied(message, hint);
        assert_eq!(self.tasks(), [] as [Value; 0]);
    }
}
