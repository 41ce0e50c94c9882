// Makes Node run TypeScript. It is given to `node --import`.
import fs from "node:fs";
import { register } from "node:module";

import bun from "./bun.cjs";
import "./compiler.cjs";

// A command reaches a script through a link, and the script may compare this with its own URL.
if (fs.existsSync(process.argv[1])) process.argv[1] = fs.realpathSync(process.argv[1]);
Object.defineProperty(globalThis, "__skillBun", { value: bun });
process.setSourceMapsEnabled(true);
register("./hooks.mjs", import.meta.url);
