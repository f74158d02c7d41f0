// The benchmark's work through Sandcastle:
//   node sandcastle.mjs SANDBOX IMAGE run ITERATIONS PROMPT
//   node sandcastle.mjs SANDBOX IMAGE backlog JOBS TASKS_FILE
// $HOOK, if it is set, prepares each sandbox. $FEATURE names another way to run, and $BRANCH a new branch.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import * as sandcastle from "@ai-hero/sandcastle";

const [, , sandbox, imageName, work, count, input] = process.argv;
const name = sandbox === "native" ? "bwrap" : sandbox;
const isOurs = ["ssh", "exec"].includes(name);
const { [name]: provider } = await import(isOurs ? "./isolated.mjs" : `@ai-hero/sandcastle/sandboxes/${name}`);

const { HOOK, FEATURE, BRANCH } = process.env;
const common = {
  sandbox: sandbox === "native" ? provider() : provider({ imageName }),
  // This spares it work that Cofferdam does: it would not find the stand-in's session file.
  agent: sandcastle.claudeCode("stand-in", { captureSessions: FEATURE === "Fork" }),
  hooks: HOOK && { sandbox: { onSandboxReady: [{ command: HOOK, timeoutMs: 600_000 }] } },
  branchStrategy: { type: "merge-to-head" },
};
const run = (options) => sandcastle.run({ ...common, prompt: input, ...options });

async function inOneSandbox(use) {
  const opened = await sandcastle.createSandbox({ sandbox: common.sandbox, branch: BRANCH });
  for (let left = Number(count); left > 0; left--) await opened.run({ agent: common.agent, prompt: input });
  await use?.(opened);
  await opened.close();
}

const features = {
  Branch: () => run({ branchStrategy: { type: "branch", branch: BRANCH } }),
  Head: () => run({ branchStrategy: { type: "head" } }),
  Preparation: () =>
    run({
      prompt: undefined,
      promptFile: "local.md",
      promptArgs: { ISSUE: 1 },
      copyToWorktree: ["local.txt"],
      hooks: {
        host: { onWorktreeReady: [{ command: "true" }] },
        sandbox: { onSandboxReady: [{ command: "test -f local.txt" }] },
      },
    }),
  // It has no check, so this is what its users write.
  async Check() {
    await inOneSandbox((opened) => opened.exec("test -f progress.txt"));
    execFileSync("git", ["merge", "--quiet", "--no-edit", BRANCH]);
  },
  Answer() {
    const schema = { "~standard": { version: 1, vendor: "bench", validate: (value) => ({ value }) } };
    return run({ output: sandcastle.Output.object({ tag: "output", schema }) });
  },
  Fork: async () => (await run()).fork(input),
  Interactive: () => sandcastle.interactive({ ...common, prompt: input }),
  Reuse: inOneSandbox,
};

if (FEATURE) {
  await features[FEATURE]();
} else if (work === "run") {
  await run({ maxIterations: Number(count) });
} else {
  // Its own merging loses tasks that end together, so each gets a branch, merged here in turn.
  const tasks = readFileSync(input, "utf8").trim().split("\n").map(JSON.parse).values();
  const worker = async () => {
    for (const { id, prompt } of tasks) {
      const branch = `task-${process.pid}-${id}`;
      await run({ prompt, branchStrategy: { type: "branch", branch } });
      execFileSync("git", ["merge", "--quiet", "--no-edit", branch]);
    }
  };
  await Promise.all(Array.from({ length: Number(count) }, worker));
}
