//! The options of the builders, each defined once for all that have it.

macro_rules! scope_options {
    () => {
        cofferdam_core::setters! { this;
            /// Sets a variable, over those of `.env`, the provider and the agent.
            fn env(name: impl Into<String>, value: impl Into<String>) {
                this.scope.env.set(name, value);
            }
            /// Calls `subscriber` with each event, in order. The run waits for it, so hand slow work
            /// to a channel.
            fn on_event(subscriber: impl Fn(&Event) + Send + Sync + 'static) {
                this.scope.subscribers.push(Arc::new(subscriber));
            }
            /// When `token` is cancelled, stops the agent and saves its work.
            fn cancel_on(token: CancellationToken) {
                this.scope.cancellations.push(token);
            }
        }
    };
}

macro_rules! transfer_options {
    () => {
        cofferdam_core::setters! { this;
            /// Sets how many bytes one save or copy may bring out of the sandbox. The default is 16 GiB.
            fn max_transfer_size(bytes: u64) {
                this.sandbox.transfer.bytes = bytes;
            }
            /// Sets how many files one save or copy may bring out. The default is a million.
            fn max_transfer_files(count: u64) {
                this.sandbox.transfer.files = count;
            }
        }
    };
}

macro_rules! network_options {
    () => {
        cofferdam_core::setters! { this;
            /// Sets what the sandbox may reach. The default is `Public` or, for a sandbox that cannot be
            /// taken offline, `AllowAll`; such a sandbox refuses any other.
            fn egress(policy: crate::Egress) {
                this.sandbox.network.egress = Some(policy);
            }
            /// Lets the model key in this variable into the sandbox as it is, where the agent can read it.
            fn expose_key(name: impl Into<String>) {
                this.sandbox.network.exposed_keys.push(name.into());
            }
        }
    };
}

macro_rules! sandbox_options {
    () => {
        network_options!();
        transfer_options!();
        cofferdam_core::setters! { this;
            /// Sets where commits go. The default is [`Strategy::MergeToHead`].
            fn strategy(strategy: Strategy) {
                this.sandbox.strategy = strategy;
            }
            /// Sends commits to a named branch: short for [`Strategy::Branch`].
            fn branch(name: impl Into<String>) {
                this.sandbox.strategy = Strategy::Branch(name.into());
            }
            /// Sets the revision that a new named branch starts from. The default is `HEAD`.
            fn base(revision: impl Into<String>) {
                this.sandbox.base = Some(revision.into());
            }
            /// Copies a file or folder of the checkout, such as `.env`, into the workspace. What
            /// is not tracked stays out of every commit.
            fn copy_to_worktree(path: impl Into<PathBuf>) {
                this.sandbox.copy_to_worktree.push(path.into());
            }
            /// Adds a hook that runs on the host, in the workspace, before the sandbox starts.
            fn host_on_worktree_ready(hook: impl Into<Hook>) {
                this.sandbox.host_worktree_hooks.push(hook.into());
            }
            /// Adds a hook that runs on the host, in the workspace, once the sandbox has started.
            fn host_on_sandbox_ready(hook: impl Into<Hook>) {
                this.sandbox.host_sandbox_hooks.push(hook.into());
            }
            /// Adds a hook that runs in the sandbox, after the host's.
            fn on_sandbox_ready(hook: impl Into<Hook>) {
                this.sandbox.sandbox_hooks.push(hook.into());
            }
            /// Names a file or folder, such as a lock file, that decides what the sandbox's hooks do.
            /// On Docker and Podman, what they leave is then kept and reused until one of these changes.
            fn setup_cache(path: impl Into<PathBuf>) {
                this.sandbox.setup_cache.push(path.into());
            }
            /// Parks commits that change a path that matches the gitignore `pattern`, in addition to
            /// the defaults. A `pattern` that starts with `!` exempts the paths that it matches.
            fn protected_path(pattern: impl Into<PathBuf>) {
                this.sandbox.protected_paths.push(pattern.into());
            }
            /// Protects the files that `command` names. Use it for a shell command that the caller
            /// runs on the host; the files of host hooks are protected already.
            fn protect_host_command(command: impl Into<String>) {
                this.sandbox.host_commands.push(command.into());
            }
            /// Lets commits change any path, even those that make the host run something.
            fn no_protected_paths() {
                this.sandbox.unprotected = true;
            }
            /// With `true`, a sandbox on this machine reads all the repository's objects in place,
            /// including other branches and stashes. By default it reads only its own history.
            fn share_objects(share: bool) {
                this.sandbox.share_objects = share;
            }
            /// Sets the size, in bytes, at which a log takes no more output. The default is 2 GiB.
            fn max_log_size(bytes: u64) {
                this.sandbox.max_log_size = Some(bytes);
            }
            /// Once `token` is cancelled, the agent gets no grace period, and each step of closing
            /// five seconds. Work that is not fetched in that time stays in the sandbox, to be recovered.
            fn hurry_on(token: CancellationToken) {
                this.sandbox.hurry = token;
            }
            /// Sets where sandboxes keep their files. The default is `$XDG_STATE_HOME/cofferdam`.
            fn state_dir(folder: impl Into<PathBuf>) {
                this.sandbox.state_dir = Some(folder.into());
            }
        }
    };
}

macro_rules! run_options {
    () => {
        cofferdam_core::setters! { this;
            /// Replaces the prompt or, for an interactive run, gives a first message.
            fn prompt(prompt: impl Into<Prompt>) {
                this.prompt = Some(prompt.into());
            }
            /// Goes on with an earlier conversation, in every iteration.
            fn resume(conversation: impl Into<Earlier>) {
                (this.run.conversation, this.run.forks) = (Some(conversation.into()), false);
            }
            /// Goes on with a copy of an earlier conversation, and leaves that as it is.
            fn fork(conversation: impl Into<Earlier>) {
                (this.run.conversation, this.run.forks) = (Some(conversation.into()), true);
            }
            /// With `true`, attaches this process's terminal to the agent's own interface, in place
            /// of the loop. Of the loop's options, only the check and the checkpoints then apply.
            fn interactive(is_interactive: bool) {
                this.run.is_interactive = is_interactive;
            }
            /// Sets how often a missing or invalid answer is sent back. The default is 2.
            fn max_retries(count: u32) {
                this.run.max_retries = count;
            }
            /// Sets how many times the agent may run. The default is 1.
            fn max_iterations(count: u32) {
                this.run.max_iterations = count;
            }
            /// Sets the texts by which the agent says that it has finished, in place of
            /// `<promise>COMPLETE</promise>`.
            fn completion_signal(signals: impl IntoIterator<Item = impl Into<String>>) {
                this.run.completion_signals = signals.into_iter().map(Into::into).collect();
            }
            /// Sets the texts by which the agent says that it cannot finish, in place of
            /// `<promise>GIVE_UP</promise>`.
            fn give_up_signal(signals: impl IntoIterator<Item = impl Into<String>>) {
                this.run.give_up_signals = signals.into_iter().map(Into::into).collect();
            }
            /// Sets how long the whole run may take, waiting included. The default is twelve hours.
            fn time_limit(limit: Duration) {
                this.run.time_limit = limit;
            }
            /// Sets the most that the agent may spend. One that it does not report is refused.
            fn budget(budget: Budget) {
                this.run.budget = Some(budget);
            }
            /// Sets how many iterations in a row may change nothing. The default is 3; 0 is any number.
            fn max_stalled(count: u32) {
                this.run.max_stalled = count;
            }
            /// Sets the size, in bytes, at which a line of the agent's is cut. The default is 16 MiB.
            fn max_line_size(bytes: u64) {
                this.run.max_line_size = bytes;
            }
            /// Sets how long the agent may print nothing. The default is ten minutes.
            fn idle_timeout(limit: Duration) {
                this.run.idle_timeout = limit;
            }
            /// Sets how long an agent that has finished may take to exit. The default is a minute.
            fn completion_timeout(limit: Duration) {
                this.run.completion_timeout = limit;
            }
            /// Sets a shell command that must pass on the committed tree before the run is finished.
            fn check(command: impl Into<String>) {
                this.run.check = Some(command.into());
            }
            /// Sets how many iterations beyond the limit may go to a failing check, a rejected
            /// commit or conflict markers. The default is 2.
            fn check_retries(count: u32) {
                this.run.check_retries = count;
            }
            /// Sets how long the check may take before it counts as failed. The default is an hour.
            fn check_timeout(limit: Duration) {
                this.run.check_timeout = limit;
            }
            /// Sets when work is checked and landed.
            fn land(when: Land) {
                this.run.land = when;
            }
            /// With `false`, the files of an agent that has made no commit stay uncommitted.
            fn commit_leftovers(commits: bool) {
                this.run.commits_leftovers = commits;
            }
            /// Says that the caller checks the commits before they land. As with `check`, files that
            /// the agent left uncommitted then cause a warning, and do not park the run.
            fn checked_later(is_checked_later: bool) {
                this.run.is_checked_later = is_checked_later;
            }
            /// With `true`, each iteration gets a new sandbox around the same workspace.
            fn fresh_sandbox(fresh: bool) {
                this.run.fresh_sandbox = fresh;
            }
            /// Sets how often work is brought back from another machine while the agent runs. The
            /// default is a minute.
            fn checkpoint_interval(interval: Duration) {
                this.run.checkpoint_interval = interval;
            }
        }
    };
}
