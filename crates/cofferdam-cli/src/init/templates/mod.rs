//! The workflows that `init` can start a project with.

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Template {
    /// One prompt, for `cofferdam run`
    Blank,
    /// A checklist of tasks, done one at a time
    SimpleLoop,
    /// The same, with a reviewer who can send each back
    SequentialReviewer,
    /// An agent splits a goal into tasks, which run side by side
    ParallelPlanner,
    /// The same, with a reviewer for each
    ParallelPlannerWithReview,
}

macro_rules! file {
    ($name:literal) => {
        ($name, include_str!($name))
    };
}

impl Template {
    fn has_reviewer(self) -> bool {
        matches!(self, Self::SequentialReviewer | Self::ParallelPlannerWithReview)
    }

    fn has_planner(self) -> bool {
        matches!(self, Self::ParallelPlanner | Self::ParallelPlannerWithReview)
    }

    /// Names and contents. The first is the prompt for a task.
    pub(super) fn files(self) -> Vec<(&'static str, &'static str)> {
        if self == Self::Blank {
            return vec![file!("prompt.md")];
        }
        let source = if self.has_planner() { file!("plan.md") } else { file!("tasks.md") };
        [file!("implement.md"), source]
            .into_iter()
            .chain(self.has_reviewer().then_some(file!("review.md")))
            .collect()
    }

    /// What follows the other settings.
    pub(super) fn settings(self) -> String {
        let backlog = if self.has_planner() {
            include_str!("planned.toml")
        } else {
            include_str!("in-turn.toml")
        };
        let review = if self.has_reviewer() { include_str!("review.toml") } else { "" };
        if self == Self::Blank {
            String::new()
        } else {
            [backlog, include_str!("implement.toml"), review].concat()
        }
    }

    /// The commands to try first.
    pub(super) fn next_steps(self) -> &'static str {
        match self {
            Self::Blank => {
                "cofferdam run \"fix the failing test\"\n  cofferdam run --arg TASK=\"fix the failing test\"  # through prompt.md"
            }
            _ if self.has_planner() => "cofferdam backlog --plan \"what is to be achieved\"",
            _ => "cofferdam backlog  # once your tasks are in .cofferdam/tasks.md",
        }
    }
}
