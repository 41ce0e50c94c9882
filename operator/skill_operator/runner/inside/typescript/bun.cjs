// The functions of Bun that scripts use for plain input and output.
//
// The compiler points `Bun.write` and the rest here. `Bun` itself stays undefined, so code that
// looks for it still takes its path for Node.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

function file(name) {
  const read = async () =>
    name === 0
      ? require("node:stream/consumers").buffer(process.stdin)
      : fs.promises.readFile(name);
  const text = async () => (await read()).toString();
  const bytes = async () => new Uint8Array(await read());
  return {
    name,
    text,
    bytes,
    json: async () => JSON.parse(await text()),
    arrayBuffer: async () => (await bytes()).buffer,
    exists: async () => fs.statSync(name, { throwIfNoEntry: false })?.isFile() ?? false,
    get size() {
      return fs.statSync(name, { throwIfNoEntry: false })?.size ?? 0;
    },
  };
}

async function write(target, data) {
  const name =
    target instanceof URL ? require("node:url").fileURLToPath(target) : (target.name ?? target);
  const content = await new Blob([
    data.arrayBuffer ? await data.arrayBuffer() : data,
  ]).arrayBuffer();
  await fs.promises.mkdir(path.dirname(name), { recursive: true });
  await fs.promises.writeFile(name, Buffer.from(content));
  return content.byteLength;
}

module.exports = {
  argv: process.argv,
  env: process.env,
  file,
  sleep: (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds)),
  stdin: file(0),
  write,
};
