// Compiles TypeScript with esbuild, and finds the files that its imports mean.
// Loading this module teaches `require` both. Running it checks one file's syntax.
"use strict";
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");
const vm = require("node:vm");

const bun = require("./bun.cjs");

const SUFFIXES = [".ts", ".tsx", ".mts", ".cts"];
const NO_ESBUILD =
  "TypeScript needs esbuild on PATH, or Node.js 22.13 or later. " +
  "skillctl fetches esbuild with npm for a skill that has TypeScript scripts.";

/** Returns a file as JavaScript, or null if esbuild is not installed. */
function esbuild(file, options) {
  const common = ["--sourcemap=inline", "--sources-content=false", "--loader:=ts"];
  common.push("--log-level=error", "--color=false", `--target=node${process.versions.node}`);
  // It reads the tsconfig.json that is nearest to the file, and never one of the caller's folder.
  const done = spawnSync("esbuild", [file, ...common, ...options], {
    cwd: path.dirname(file),
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  if (done.error?.code === "ENOENT") return null;
  if (done.error) throw done.error;
  if (done.status === 0) return done.stdout;
  const [, cause, line] = /\[ERROR\] (.*)\s+.*:(\d+):\d+:$/m.exec(done.stderr) ?? [];
  if (!line) throw new Error(`esbuild failed on ${file}: ${done.signal ?? done.stderr}`);
  const error = new SyntaxError(cause);
  error.stack = `${file}:${line}\nSyntaxError: ${cause}`;
  throw error;
}

/** Returns a file as JavaScript. Without esbuild, Node does what it can, with no options. */
function compile(file, options) {
  const code = esbuild(file, options);
  if (code !== null) return code;
  if (!Module.stripTypeScriptTypes) throw new Error(NO_ESBUILD);
  return Module.stripTypeScriptTypes(fs.readFileSync(file, "utf8"), { mode: "transform" });
}

/** Returns the options that give a file what Bun would: more of `import.meta`, and some functions. */
function definitions(file, main) {
  const folder = path.dirname(file);
  const fields = { main, dir: folder, dirname: folder, path: file, filename: file };
  return [
    ...Object.keys(fields).map(
      (key) => `--define:import.meta.${key}=${JSON.stringify(fields[key])}`,
    ),
    ...Object.keys(bun).map((key) => `--define:Bun.${key}=__skillBun.${key}`),
    "--define:import.meta.env=process.env",
  ];
}

/** Lists the paths that the `paths` and `baseUrl` of the nearest tsconfig.json give a name. */
function aliases(name, folder) {
  const file = path.join(folder, "tsconfig.json");
  let options;
  try {
    // It may have comments and trailing commas, as JavaScript does.
    options = vm.runInNewContext(`(${fs.readFileSync(file, "utf8")}\n)`).compilerOptions ?? {};
  } catch {
    return folder === path.dirname(folder) ? [] : aliases(name, path.dirname(folder));
  }
  const found = Object.entries(options.paths ?? {}).flatMap(([pattern, targets]) => {
    const [before, after] = pattern.split("*");
    if (after === undefined) return name === before ? targets : [];
    if (!name.startsWith(before) || !name.endsWith(after)) return [];
    const middle = name.slice(before.length, name.length - after.length);
    return targets.map((target) => target.replace("*", () => middle));
  });
  if (options.baseUrl) found.push(name);
  return found.map((target) => path.resolve(folder, options.baseUrl ?? "", target));
}

const resolveFilename = Module._resolveFilename;
Module._resolveFilename = function (name, parent, ...rest) {
  try {
    return resolveFilename.call(this, name, parent, ...rest);
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND" || !parent?.filename) throw error;
    const isPath = name.startsWith(".") || path.isAbsolute(name);
    for (const each of isPath ? [name] : aliases(name, path.dirname(parent.filename))) {
      // An import names the file that tsc would write, so `./x.js` means `./x.ts`.
      for (const source of [each, each.replace(/\.([cm]?)js(x?)$/, ".$1ts$2")]) {
        try {
          return resolveFilename.call(this, source, parent, ...rest);
        } catch {}
      }
    }
    throw error;
  }
};

for (const suffix of SUFFIXES) {
  require.extensions[suffix] = (module, file) => {
    const options = ["--format=cjs", ...definitions(file, module === process.mainModule)];
    const url = require("node:url").pathToFileURL(file);
    options.push(`--define:import.meta.url=${JSON.stringify(url)}`);
    module._compile(compile(file, options), file);
  };
}

module.exports = { SUFFIXES, compile, definitions };

if (require.main === module) {
  try {
    esbuild(process.argv[2], ["--target=esnext"]);
  } catch (error) {
    if (error instanceof SyntaxError) {
      console.error(error.stack);
      process.exitCode = 1;
    }
  }
}
