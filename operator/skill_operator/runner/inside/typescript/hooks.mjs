// Node's module hooks for TypeScript. They accept what tsx, ts-node and Bun accept between them.
//
// A file is an ES module, whatever package.json says, unless it exports as CommonJS does. It may
// still use `require`, `__dirname` and `require.main === module`.
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import vm from "node:vm";

import compiler from "./compiler.cjs";

const NOT_FOUND = /MODULE_NOT_FOUND|UNSUPPORTED_DIR_IMPORT|PACKAGE_PATH_NOT_EXPORTED/;
const COMPILE = "skill-compile:"; // gate.mjs imports this, followed by the program's path
const compiled = new Map(); // each TypeScript file's ES module by its URL, or null for CommonJS

const text = JSON.stringify;
const asUrl = (source) => `data:text/javascript,${encodeURIComponent(source)}`;

export async function resolve(name, context, next) {
  const { parentURL } = context;
  if (name.startsWith(COMPILE)) {
    const file = decodeURIComponent(name.slice(COMPILE.length));
    await compileAhead(pathToFileURL(file).href, { ...context, parentURL: undefined }, next);
    return { url: asUrl(""), shortCircuit: true };
  }
  let found;
  try {
    found = await next(name, context);
  } catch (error) {
    if (!NOT_FOUND.test(error.code) || !parentURL?.startsWith("file:")) throw error;
    try {
      const file = createRequire(parentURL).resolve(name);
      found = await next(pathToFileURL(file).href, context);
    } catch {
      throw error;
    }
  }
  if (!found.url.startsWith("file:")) return found;

  const file = fileURLToPath(found.url);
  const suffix = path.extname(file);
  if (compiler.SUFFIXES.includes(suffix) || (!suffix && !parentURL)) {
    if (!compiled.has(found.url)) compiled.set(found.url, asModule(file, !parentURL));
    found = { ...found, format: compiled.get(found.url) === null ? "commonjs" : "module" };
  }
  const importer = compiled.get(parentURL);
  if (!importer || found.format === "module" || context.importAttributes?.type) return found;
  return { url: withNames(found.url, importedNames(importer, name)), format: "module" };
}

export async function load(url, context, next) {
  if (compiled.has(url)) {
    const source = compiled.get(url);
    return { format: source === null ? "commonjs" : "module", source, shortCircuit: true };
  }
  if (context.format === "json" && !context.importAttributes?.type) {
    const source = `export default JSON.parse(${text(fs.readFileSync(new URL(url), "utf8"))})`;
    return { format: "module", source, shortCircuit: true };
  }
  return next(url, context);
}

/** Compiles a file and the TypeScript that it imports, and runs none of it. */
async function compileAhead(name, context, next) {
  const known = compiled.size;
  // The real import meets the same error, and reports it.
  const found = await resolve(name, context, next).catch(() => null);
  if (compiled.size === known) return;
  const code = compiled.get(found.url) ?? "";
  for (const [, imported] of code.matchAll(/^(?:import|export) (?:[^;"]* from )?"(.*?)"/gm)) {
    if (/^(\/|file:)/.test(imported)) continue; // a file on a volume may change before the call
    await compileAhead(imported, { ...context, parentURL: found.url }, next);
  }
}

/** Compiles a file to an ES module. It returns null for one that `require` must load. */
function asModule(file, main) {
  if (file.endsWith(".cts")) return null;
  const code = compiler.compile(file, [
    ...compiler.definitions(file, main),
    `--define:__filename=${text(file)}`,
    `--define:__dirname=${text(path.dirname(file))}`,
    "--define:require=__skillRequire",
    "--define:module=__skillModule",
  ]);
  if (/\bexports\b|\brequire\(/.test(code) && path.extname(file) && isScript(code)) return null;
  const globals = asUrl(`
    import { createRequire } from "node:module";
    export const __skillModule = { exports: {}, filename: ${text(file)} };
    export const __skillRequire = createRequire(${text(file)});
    if (${main}) __skillRequire.main = __skillModule;`);
  // Imports are hoisted, so this one can go last, where it moves no line.
  return `${code}\nimport { __skillModule, __skillRequire } from ${text(globals)};`;
}

function isScript(code) {
  try {
    // In a script `await (x)` would be a call, but a static block refuses the word.
    new vm.Script(`class _ { static {${code.replace(/^#!.*/, "")}\n} }`);
    return true;
  } catch {
    return false;
  }
}

/** Lists what compiled code takes from one module. A name too many does no harm. */
function importedNames(code, specifier) {
  const names = [];
  for (const [, clause, from] of code.matchAll(/^(?:import|export) ([^;"]*) from "(.*?)"/gm)) {
    if (from !== specifier) continue;
    names.push(...(clause.match(/[\w$]+/g) ?? []));
    const namespace = /\* as (\w+)/.exec(clause)?.[1];
    if (namespace) names.push(...(code.match(RegExp(`(?<=\\b${namespace}\\.)[\\w$]+`, "g")) ?? []));
  }
  return [...new Set(names)].filter((name) => name !== "default");
}

/** Wraps a CommonJS or JSON module, of whose exports Node finds only those that it can parse. */
function withNames(url, names) {
  const exported = names.map(
    (name, n) => `const _${n} = pick(${text(name)}); export { _${n} as ${text(name)} };`,
  );
  return asUrl(`
    import * as all from ${text(url)};
    export * from ${text(url)};
    const value = all.default, pick = (name) => (name in all ? all[name] : value?.[name]);
    export default value?.__esModule && "default" in value ? value.default : value;
    ${exported.join("")}`);
}
