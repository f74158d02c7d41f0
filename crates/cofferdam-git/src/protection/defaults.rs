//! The gitignore patterns that are protected in every repository.
//!
//! A pattern without a leading `/` matches at any depth, because the tool also reads the file when it
//! is started in a subdirectory.

const HOOK_MANAGERS: &[&str] = &[
    ".githooks/",
    ".git-hooks/",
    ".git_hooks/",
    ".husky/",
    ".huskyrc*",
    "husky.config.*",
    ".cargo-husky/",
    ".pre-commit-config.yaml",
    ".pre-commit-config.yml",
    "prek.toml",
    "lefthook.*",
    "lefthook-local.*",
    ".lefthook*",
    "/.config/lefthook*",
    ".overcommit.yml",
    ".simple-git-hooks.*",
    "simple-git-hooks.*",
    ".lintstagedrc*",
    "lint-staged.config.*",
    "hk.pkl",
];

const EDITORS: &[&str] = &[
    ".vscode/",
    "*.code-workspace",
    ".devcontainer/",
    ".devcontainer.json",
    ".idea/",
    ".zed/",
    ".helix/",
    ".dir-locals.el",
    ".dir-locals-2.el",
    ".exrc",
    ".nvimrc",
    ".nvim.lua",
    ".lazy.lua",
];

const SHELL_ENVIRONMENTS: &[&str] = &[
    ".envrc",
    ".envrc.local",
    ".direnv/",
    "mise.toml",
    "mise.local.toml",
    ".mise.toml",
    ".mise.local.toml",
    ".mise/",
    "**/mise/config.toml",
];

const AGENT_CLIS: &[&str] = &[
    ".claude/",
    ".mcp.json",
    ".codex/",
    ".gemini/",
    ".cursor/",
    ".opencode/",
    "opencode.json",
    "opencode.jsonc",
    ".pi/",
    "/.github/hooks/",
    "/.github/copilot/",
    "/.github/extensions/",
    "/.github/mcp.json",
    "/.github/lsp.json",
    ".aider.conf.yml",
    ".amazonq/",
    ".continue/",
    ".kiro/",
    ".qwen/",
    ".roo/",
    ".windsurf/",
];

const CI_SERVICES: &[&str] = &[
    "/.github/workflows/",
    "/.github/actions/",
    "/.forgejo/workflows/",
    "/.gitea/workflows/",
    ".gitlab-ci.yml",
    "/.gitlab/ci/",
    "/.circleci/",
    "/.buildkite/",
    "Jenkinsfile",
    "azure-pipelines.yml",
    "/bitbucket-pipelines.yml",
    "/.travis.yml",
    "/.drone.yml",
    "/.woodpecker*",
    "/.cirrus.yml",
    "/appveyor.yml",
    "/.appveyor.yml",
];

/// The protected files, relative to the repository root, that contain commands. The scripts that
/// those commands name are protected too.
pub(super) const COMMAND_FILES: &[&str] = &[
    ".envrc",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    "lefthook.yaml",
    ".lefthook.yml",
    "lefthook-local.yml",
    "mise.toml",
    ".mise.toml",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".mcp.json",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".gemini/settings.json",
    ".cursor/hooks.json",
    ".cursor/mcp.json",
    "opencode.json",
    ".devcontainer/devcontainer.json",
];

/// The keys of `package.json` from which a hook manager reads its commands.
pub(super) const HOOK_MANAGER_KEYS: &[&str] =
    &["/husky", "/simple-git-hooks", "/lint-staged", "/gitHooks", "/pre-commit"];

/// Returns every default pattern.
pub(super) fn list_patterns() -> impl Iterator<Item = &'static str> {
    [HOOK_MANAGERS, EDITORS, SHELL_ENVIRONMENTS, AGENT_CLIS, CI_SERVICES]
        .into_iter()
        .flatten()
        .copied()
}
