// Sandcastle has no provider for SSH, or for a sandbox made of commands. These work as its VM providers
// are described to: one call of the tool for each command, tar for folders and a copy for files.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { homedir } from "node:os";
import { createInterface } from "node:readline";
import { createIsolatedSandboxProvider } from "@ai-hero/sandcastle";

const word = (text) => `'${text.split("'").join(`'"'"'`)}'`;

function call([program, ...args], { stdin = "", onLine } = {}) {
  const child = spawn(program, args);
  const result = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].on("data", (bytes) => (result[name] += bytes));
  if (onLine) createInterface({ input: child.stdout }).on("line", onLine);
  child.stdin.on("error", () => {});
  typeof stdin === "string" ? child.stdin.end(stdin) : stdin.pipe(child.stdin);
  return new Promise((done) => child.on("close", (exitCode) => done({ ...result, exitCode })));
}

async function required(argv, options) {
  const { exitCode, stderr } = await call(argv, options);
  if (exitCode !== 0) throw new Error(`${argv[0]} failed: ${stderr}`);
}

// `box` is a folder on the machine. `shell` and `copy` give command lines, `there` a path for `copy`.
async function open(env, { box, shell, copy, there, destroy }) {
  const variables = Object.entries({ ...env, HOME: `${box}/home`, PATH: process.env.PATH });
  const stdin = variables.map(([name, value]) => `export ${name}=${word(value)}`).join("\n");
  await required(shell(`mkdir -p ${box}/home ${box}/workspace && cat >${box}/env`), { stdin });
  return {
    worktreePath: `${box}/workspace`,
    exec: (command, options = {}) =>
      call(shell(`. ${box}/env; cd ${word(options.cwd ?? box)} && sh -c ${word(command)}`), options),
    async copyIn(source, target) {
      if (!statSync(source).isDirectory()) return required(copy(source, there(target)));
      const { stdout } = spawn("tar", ["-C", source, "-cz", "."]);
      return required(shell(`mkdir -p ${word(target)} && tar -C ${word(target)} -xz`), { stdin: stdout });
    },
    copyFileOut: (source, target) => required(copy(there(source), target)),
    close: () => required(destroy),
  };
}

function onHost(env) {
  const [host, options, box] = ["127.0.0.1", ["-oPort=2222", "-oBatchMode=yes"], `${homedir()}/box-${randomUUID()}`];
  const shell = (script) => ["ssh", ...options, host, script];
  const copy = (from, to) => ["scp", ...options, from, to];
  return open(env, { box, shell, copy, there: (path) => `${host}:${path}`, destroy: shell(`rm -rf ${box}`) });
}

async function inContainer(env, image) {
  const name = `box-${randomUUID()}`;
  await required(["docker", "run", "--detach", "--name", name, image]);
  return open(env, {
    box: "/var/tmp/box",
    shell: (script) => ["docker", "exec", "--interactive", name, "sh", "-c", script],
    copy: (from, to) => ["docker", "cp", from, to],
    there: (path) => `${name}:${path}`,
    destroy: ["docker", "rm", "--force", name],
  });
}

export const ssh = () => createIsolatedSandboxProvider({ name: "ssh", create: ({ env }) => onHost(env) });
export const exec = ({ imageName }) =>
  createIsolatedSandboxProvider({ name: "exec", create: ({ env }) => inContainer(env, imageName) });
