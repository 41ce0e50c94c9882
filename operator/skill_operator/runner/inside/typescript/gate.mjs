// The gate for a program that Node loads as a module. It is given to `node --import`.
import { createRequire } from "module";
import { Readable } from "stream";

for await (const _ of Readable.from([Buffer.alloc(1)], { objectMode: false })); // a rehearsal
// The hooks for TypeScript take this as the sign to compile the program.
if (globalThis.__skillBun) await import(`skill-compile:${encodeURIComponent(process.argv[1])}`);
createRequire(import.meta.url)("./gate.cjs");
