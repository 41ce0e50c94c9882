// Holds a Node that was started ahead of its call, before any of the program has run.
//
// The call's arguments and variables come first on stdin. This is given to `node --require`, or
// else gate.mjs loads it. Nothing of either is left for the program to see.
"use strict";
const fs = require("fs");

/** Does what most programs begin with, since Node loads and compiles its own code on first use. */
function rehearse() {
  // The real stdout stays untouched: as a stream it would no longer block for `fs.writeSync`.
  const fd = fs.openSync("/proc/self/fd/1", "w");
  const stream = new (require("net").Socket)({ fd, readable: false, writable: true });
  stream.write("");
  stream.write = () => true;
  new console.Console(stream).log(JSON.stringify({ rehearsed: true }));
  stream.destroy();
  for (const name of ["tty", "fs/promises", "readline"]) require(name);
}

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
  const { uptime } = process;
  const began = uptime();
  const [args, variables] = JSON.parse(read(read(4).readInt32BE(0)).toString());
  const waited = uptime() - began;
  process.uptime = () => uptime() - waited;
  for (const arg of args) process.argv.push(arg);
  Object.assign(process.env, variables);
}

delete require.cache[__filename];
if (/\/typescript\/gate\.[cm]js$/.test(process.execArgv.slice(-1))) process.execArgv.splice(-2);
// A thread gets the options with which its process started, and so loads this too.
if (require("worker_threads").isMainThread) {
  try {
    rehearse();
  } catch {} // it only saves time
  waitForCall();
}
