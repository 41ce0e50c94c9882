// Follows a JavaScript or TypeScript script's imports inside its pod, and prints those that do not
// resolve. It runs none of the skill's code, nor its packages'.
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import module from "node:module";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const skill = fs.realpathSync(process.env.SKILL_DIR);
const script = fs.realpathSync(process.argv[2]);
const findings = new Set();
const report = (...fields) => findings.add(fields.join("\t"));
const isFile = (file) => fs.statSync(file, { throwIfNoEntry: false })?.isFile();

// Each is a form that not every way to run TypeScript accepts, with a small program that uses it.
const FORMS = {
  "types": "const n: number = 1;",
  "an import with no extension": "import { n } from './other'; n;",
  "an import of .js for .ts": "import { n } from './other.js'; n;",
  "a type imported as a value": "import { n, T } from './other.ts'; const m: T = n;",
  "enums or parameter properties": "enum E { A }; class C { constructor(private a: E) {} }",
  "Bun's own API": "Bun.version;",
};
const forms = new Set();

// A statement at the margin runs at the start. An indented one is in a function or a `try`.
const STATIC = /^(?:import|export)\s+(?!type\s)(?:([\w\s{},*$]*?)\bfrom\s*)?["']([^"'\n]+)["']/gm;
const CALLED = /^(.*?)\b(require|import)\(\s*["']([^"'\n]+)["']\s*\)/gm;
const COMMENTS = /^\s*\/\*[^]*?\*\/|^\s*\/\/.*/gm;

function* imports(source) {
  for (const [, names = "", specifier] of source.matchAll(STATIC)) {
    yield { specifier, names, how: "import", when: "start" };
  }
  for (const [, before, how, specifier] of source.matchAll(CALLED)) {
    const later = /^\s|=>|\b(try|function|if)\b/.test(before);
    yield { specifier, names: "", how, when: later ? "later" : "start" };
  }
}

function resolve(specifier, how, file) {
  try {
    if (how === "require") return module.createRequire(file).resolve(specifier);
    const found = fileURLToPath(import.meta.resolve(specifier, pathToFileURL(file).href));
    return isFile(found) ? found : null;
  } catch {
    return null;
  }
}

// Finds the file that a TypeScript author means, and notes the form that a runner must accept.
function resolveTypeScript(specifier, file) {
  const base = path.resolve(path.dirname(file), specifier);
  if (isFile(base)) return base;
  const renamed = base.replace(/\.js$/, ".ts");
  forms.add(isFile(renamed) ? "an import of .js for .ts" : "an import with no extension");
  return [renamed, ...[".ts", ".js", "/index.ts", "/index.js"].map((end) => base + end)].find(isFile);
}

function importsAType(names, target) {
  const source = fs.readFileSync(target, "utf8");
  const types = [...source.matchAll(/^export (?:interface|type) (\w+)/gm)].map((found) => found[1]);
  return names.split(/[{},]/).some((name) => types.includes(name.trim().split(" ")[0]));
}

const seen = new Set();
function follow(file, reached) {
  if (seen.has(`start ${file}`) || seen.has(`${reached} ${file}`) || file.endsWith(".json")) return;
  seen.add(`${reached} ${file}`);
  const whole = fs.readFileSync(file, "utf8");
  const source = whole.replace(COMMENTS, "");
  const typed = file.endsWith(".ts");
  if (typed) {
    forms.add("types");
    if (/^\S.*\bBun\./m.test(source)) forms.add("Bun's own API");
    if (/^(export )?(const )?enum |constructor\(\s*(private|public|readonly) /m.test(source)) {
      forms.add("enums or parameter properties");
    }
  }
  for (const { specifier, names, how, when: own } of imports(source)) {
    if (module.isBuiltin(specifier)) continue;
    const when = reached === "later" ? reached : own;
    const relative = /^[./]/.test(specifier);
    const target = relative && typed ? resolveTypeScript(specifier, file) : resolve(specifier, how, file);
    if (!target) {
      report(when, relative ? "own module" : "npm package", specifier);
    } else if (target.startsWith(`${skill}/`) && !target.includes("/node_modules/")) {
      if (typed && importsAType(names, target)) forms.add("a type imported as a value");
      follow(target, when);
    }
  }
}

// Runs a program of the judge's own, with the first of the usual commands that is installed.
function runsTypeScript(program) {
  fs.writeFileSync("other.ts", "export const n: number = 1; export type T = number;");
  fs.writeFileSync("form.ts", program);
  for (const command of ["tsx", "bun", "node --experimental-strip-types"]) {
    const [name, ...options] = command.split(" ");
    const { error, status } = spawnSync(name, [...options, "form.ts"]);
    if (!error) return status === 0;
  }
  return false;
}

follow(script, "start");
for (const form of forms) {
  if (!runsTypeScript(FORMS[form])) report("start", "typescript", form);
}
for (const finding of findings) console.log(finding);
