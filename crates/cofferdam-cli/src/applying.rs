//! Settings that the library's builders share. They have the same methods, and no trait in common.

/// All of the loop's but the check, the budget and when work lands, which a workflow sees to itself.
macro_rules! apply_to_loop {
    ($run:expr, $flags:expr, $config:expr) => {{
        use $crate::config::each;
        let (mut run, flags, config): (_, &$crate::args::Limits, &$crate::config::Config) =
            ($run, &$flags, &$config);
        run = each(run, flags.max_iterations.or(config.max_iterations), |run, it| {
            run.max_iterations(it)
        });
        run = each(run, &config.completion_signal, |run, it| run.completion_signal(&it.0));
        run = each(run, &config.give_up_signal, |run, it| run.give_up_signal(&it.0));
        run = each(run, flags.time_limit.or(config.time_limit.map(Into::into)), |run, it| {
            run.time_limit(it)
        });
        run = each(run, flags.idle_timeout.or(config.idle_timeout.map(Into::into)), |run, it| {
            run.idle_timeout(it)
        });
        run = each(run, flags.max_retries.or(config.max_retries), |run, it| run.max_retries(it));
        run = each(run, config.max_stalled, |run, it| run.max_stalled(it));
        run = each(run, config.max_line_size, |run, it| run.max_line_size(it.0.0));
        run = each(run, config.completion_timeout, |run, it| run.completion_timeout(it.into()));
        run = each(run, config.check_timeout, |run, it| run.check_timeout(it.into()));
        run = each(run, config.checkpoint_interval, |run, it| run.checkpoint_interval(it.into()));
        each(run, config.fresh_sandbox, |run, it| run.fresh_sandbox(it))
    }};
}

/// `$network` is what [`Choice::network`](crate::args::Choice::network) gives.
macro_rules! apply_to_sandbox {
    ($builder:expr, $config:expr, $network:expr) => {{
        use $crate::config::each;
        let (mut it, config, (egress, keys)): (_, &$crate::config::Config, _) =
            ($builder, &$config, $network);
        it = each(it, egress, |it, policy| it.egress(policy));
        it = each(it, keys, |it, name: String| it.expose_key(name));
        it = each(it, &config.copy_to_worktree.0, |it, path| it.copy_to_worktree(path));
        it = each(it, &config.setup_cache.0, |it, path| it.setup_cache(path));
        it = each(it, config.share_objects, |it, shares| it.share_objects(shares));
        it = each(it, config.max_transfer_size, |it, size| it.max_transfer_size(size.0.0));
        it = each(it, config.max_transfer_files, |it, count| it.max_transfer_files(count));
        it = each(it, config.max_log_size, |it, size| it.max_log_size(size.0.0));
        it = each(it, &config.env, |it, (name, value)| it.env(name, &value.0));
        it = each(it, &config.hooks.host.on_worktree_ready.0, |it, hook| {
            it.host_on_worktree_ready(hook)
        });
        it = each(it, &config.hooks.host.on_sandbox_ready.0, |it, hook| {
            it.host_on_sandbox_ready(hook)
        });
        it = each(it, &config.hooks.sandbox.on_sandbox_ready.0, |it, hook| {
            it.on_sandbox_ready(hook)
        });
        it = each(it, &config.own_path, |it, path| {
            it.protected_path(std::path::Path::new("./").join(path))
        });
        let host_commands = config.backlog.command.iter().chain(&config.backlog.on_delivered);
        it = each(it, host_commands, |it, command| it.protect_host_command(command));
        match &config.protected_paths {
            Some(paths) if paths.0.is_empty() => it.no_protected_paths(),
            paths => each(it, paths.iter().flat_map(|paths| &paths.0), |it, path| {
                it.protected_path(path)
            }),
        }
    }};
}
