// Holds a Node that was started ahead of its call, before any of the program has run.
//
// The call's arguments and variables come first on stdin. Then this module takes its traces away.
"use strict";
const fs = require("fs");

/** Reads no more than `size` bytes, since the rest is the program's. */
function read(size) {
  const bytes = Buffer.alloc(size);
  for (let filled = 0; filled < size; ) {
    const count = fs.readSync(0, bytes, filled, size - filled, null);
    if (count === 0) process.exit(127); // the runner is dead
    filled += count;
  }
  return bytes;
}

function waitForCall() {
  const began = process.uptime();
  const [args, variables] = JSON.parse(read(read(4).readInt32BE(0)).toString());
  const { uptime } = process;
  const waited = uptime() - began;
  process.uptime = () => uptime() - waited;
  for (const arg of args) process.argv.push(arg);
  Object.assign(process.env, variables);
}

// A thread gets the options with which its process started, and so loads this too.
if (require("worker_threads").isMainThread) {
  for (const name of ["net", "tty", "fs/promises", "readline"]) require(name);
  waitForCall();
}
if (process.execArgv.length && process.execArgv[process.execArgv.length - 1].endsWith("/gate.cjs")) process.execArgv.splice(-2);
delete require.cache[__filename];
