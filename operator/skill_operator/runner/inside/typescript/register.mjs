// Makes Node run TypeScript. It is given to `node --import`.
import { register } from "node:module";

import "./compiler.cjs";

process.setSourceMapsEnabled(true);
register("./hooks.mjs", import.meta.url);
