// Uses a few skills through the TypeScript SDK, and prints what it saw as JSON.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { mode, url, command, args } = JSON.parse(process.argv[2]);
const client = new Client(
  { name: "test", version: "1" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: mode === "legacy" ? mode : { pin: mode } },
  },
);
client.setRequestHandler("elicitation/create", () => ({
  action: "accept",
  content: { confirm: true },
}));
await client.connect(
  url ? new StreamableHTTPClientTransport(new URL(url)) : new StdioClientTransport({ command, args }),
);

const call = (name, input, options) => client.callTool({ name, arguments: input }, options);
const progress = [];
const seen = {
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  echo: await call("echo", { id: "a" }),
  invalid: await call("echo", {}),
  wipe: await call("wipe", { id: "b" }),
  steps: await call("steps", { seconds: 0.5 }, { onprogress: (step) => progress.push(step.message) }),
  guide: await client.readResource({ uri: "skill://default/guide/SKILL.md" }),
  progress,
};
console.log(JSON.stringify(seen));
await client.close();
