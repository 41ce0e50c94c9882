// Stands in for npm, npx, bun and bunx. Its arguments are the tool, the real one's path, and the rest.
"use strict";
const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const path = require("node:path");

const [tool, real, ...given] = process.argv.slice(2);
const mayUseReal = Boolean(real) && "SKILL_NETWORK" in process.env;
const skill = process.env.SKILL_DIR;
const INSTALLS = ["install", "i", "ci", "add", "clean-install"];
const WITH_VALUE = ["--prefix", "-C", "--cwd", "--omit", "--include", "--loglevel", "--registry"];
const RUNS_TYPESCRIPT = ["tsx", "ts-node", "bun"]; // each is on PATH with no package

/** Thrown for work that only the real tool can do. The message is for a skill that lacks it. */
class NeedsRealTool extends Error {}

const allowsAny = (range) => range === "*" || range === "latest";
const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8").replace(/^\uFEFF/, ""));

/** Splits `name@range`. */
function parse(spec) {
  const at = spec.indexOf("@", 1);
  return at < 0 ? [spec, "*"] : [spec.slice(0, at), spec.slice(at + 1)];
}

/** Lists where packages are. The caller's folder comes last, and only if npm can have filled it. */
function moduleFolders(from = ".") {
  const above = (folder) => createRequire(path.resolve(folder, "_")).resolve.paths("_");
  return [...above(skill), ...(mayUseReal ? above(from) : [])];
}

/** Returns the folder of a package, if it is installed in a version that the range allows. */
function find(name, range, from) {
  const folder = moduleFolders(from)
    .map((each) => path.join(each, name))
    .find((each) => fs.existsSync(path.join(each, "package.json")));
  if (!folder || !/^[@\w]/.test(name)) return null;
  return allows(range, readJson(path.join(folder, "package.json")).version) ? folder : null;
}

function allows(range, version) {
  if (allowsAny(range)) return true;
  let semver;
  try {
    semver = createRequire(fs.realpathSync(real))("semver"); // npm's own copy
  } catch {
    return true;
  }
  return semver.satisfies(version, range);
}

function need(packages, from) {
  const lines = packages
    .filter(([name, range]) => !RUNS_TYPESCRIPT.includes(name) && !find(name, range, from))
    .map(([name, range]) => `${JSON.stringify(name)}: ${JSON.stringify(range)}`);
  if (!lines.length) return;
  throw new NeedsRealTool(
    "A skill's packages are installed before it starts, and no call can add one. " +
      `Add ${lines.length > 1 ? "these lines" : "this line"} to \`dependencies\` in the skill's ` +
      `package.json:\n${lines.join(",\n")}`,
  );
}

/** Lists what the nearest package.json asks for. */
function declared(folder) {
  const file = path.join(folder, "package.json");
  if (!fs.existsSync(file)) {
    const parent = path.dirname(folder);
    if (parent !== folder && parent !== path.dirname(skill)) return declared(parent);
    if (mayUseReal) throw new NeedsRealTool();
    return [];
  }
  const { dependencies, devDependencies } = readJson(file);
  // The skill's own project needs no build, but another one may.
  const builds = mayUseReal && !fs.realpathSync(file).startsWith(`${skill}/`);
  return Object.entries({ ...(builds && devDependencies), ...dependencies });
}

function npm(words) {
  const names = [];
  let folder = ".";
  for (let n = 0; n < words.length; n++) {
    const [option, value] = words[n].split(/=(.*)/);
    if (WITH_VALUE.includes(option)) {
      const taken = value ?? words[++n] ?? "";
      if (WITH_VALUE.indexOf(option) < 3) folder = taken;
    } else if (!option.startsWith("-")) names.push(words[n]);
  }
  const [command, ...specs] = names;
  if (!INSTALLS.includes(command)) {
    if (!real) throw new NeedsRealTool("Here it can only check packages, since npm is missing.");
    return run(real, words);
  }
  need(specs.length ? specs.map(parse) : declared(path.resolve(folder)), folder);
  if (!words.some((word) => /^(-s|--silent)$/.test(word))) console.log("up to date");
}

function npx(words) {
  const packages = [];
  while (words[0]?.startsWith("-")) {
    const [option, value] = words.shift().split(/=(.*)/);
    if (option === "-p" || option === "--package")
      packages.push(parse(value ?? words.shift() ?? ""));
    else if (option === "--version" && real) return run(real, given);
    else if (
      !/^(-[yq]|--(yes|no|no-install|quiet|silent|bun|offline|prefer-offline)?)$/.test(option)
    )
      throw new NeedsRealTool(`The option ${option} is not available in a skill.`);
  }
  if (!words.length) throw new NeedsRealTool("Name the program to run.");
  const [name, range] = parse(words.shift());
  // A script with network has always got the real Bun this way, and may use Bun's own functions.
  if (name === "bun" && mayUseReal && process.env.SKILL_NETWORK !== "shell")
    throw new NeedsRealTool();
  need(packages);
  if (packages.length || RUNS_TYPESCRIPT.includes(name)) return run(name, words);

  const linked = moduleFolders()
    .map((each) => path.join(each, ".bin", name))
    .find(fs.existsSync);
  if (linked && allowsAny(range)) return run(linked, words);
  need([[name, range]]);
  const folder = find(name, range);
  const { bin = {} } = readJson(path.join(folder, "package.json"));
  const file = typeof bin === "string" ? bin : (bin[path.basename(name)] ?? Object.values(bin)[0]);
  if (!file) throw new NeedsRealTool(`The package ${name} has no program.`);
  run(path.join(folder, file), words);
}

function bun(words) {
  if (words[0] === "x") return npx(words.slice(1));
  if (INSTALLS.includes(words[0])) return npm(words);
  if (words[0] === "run") words.shift();
  while (["--bun", "--silent"].includes(words[0])) words.shift();
  if (words[0] === "--version") return console.log(`Node.js ${process.version}, in Bun's place`);
  const isFile = words[0]?.startsWith("-") || /[./]/.test(words[0]);
  if (isFile) return run("tsx", words);
  if (!words.length) throw new NeedsRealTool("Name the file to run.");
  run("npm", ["run", "--silent", words[0], "--", ...words.slice(1)]);
}

function run(program, words) {
  const done = spawnSync(program, words, { stdio: "inherit" });
  if (done.error) throw new Error(`${program} cannot be run: ${done.error.code}.`);
  if (done.signal) process.kill(process.pid, done.signal);
  process.exitCode = done.status ?? 1;
}

try {
  ({ npm, npx, bun, bunx: npx })[tool]([...given]);
} catch (error) {
  if (error instanceof NeedsRealTool && mayUseReal) {
    run(real, given);
  } else {
    console.error(`${tool}: ${error.message}`);
    process.exitCode = 1;
  }
}
