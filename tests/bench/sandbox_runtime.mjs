// Runs a command under sandbox-runtime for each line of stdin, and answers with what it printed.
// The first argument is the folder in which the package is installed.
import { execSync } from "node:child_process";
import { createInterface } from "node:readline";

const { SandboxManager } = await import(
  `${process.argv[2]}/node_modules/@anthropic-ai/sandbox-runtime/dist/index.js`
);
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
for await (const line of createInterface({ input: process.stdin })) {
  const wrapped = await SandboxManager.wrapWithSandbox(line.trim());
  process.stdout.write(execSync(wrapped, { stdio: ["ignore", "pipe", "inherit"] }));
}
await SandboxManager.reset();
