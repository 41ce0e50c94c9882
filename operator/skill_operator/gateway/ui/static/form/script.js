// Fits the form to a skill that runs as a process: one with scripts, commands or flags.

import { joinWords, splitWords } from "../text/words.js";

const TAKES_A_PATH = /file|path|input/i;
const INTERPRETER = /^\s*(?:\$ )?(?:python3?|node|bash|sh|ruby|perl) +/;

export const isProcess = (skill) => Boolean(skill.output_schema?.properties?.stdout_file);

/** The schema for the form. Files come from the person's own list, unless the input names some. */
export function formSchema(skill, input) {
  if (!isProcess(skill)) return skill.input_schema;
  const { files, ...fields } = structuredClone(skill.input_schema.properties);
  for (const [name, field] of Object.entries(fields)) field.isWord = name !== "stdin";
  if (fields.stdin) {
    fields.stdin.title = "Text for it to read";
    fields.stdin.description = "Its standard input. Most scripts need none if they are given a file.";
  }
  if (skill.shape === "script" && fields.args) {
    const description = "One line, as in a terminal. Put a name that has spaces in quotes.";
    Object.assign(fields.args, { title: "Arguments", description, asLine: true });
  }
  return { ...skill.input_schema, properties: { ...fields, ...(input?.files && { files }) } };
}

/** What the gateway would refuse without naming a field. */
export function commandProblems(skill, { command, script, args }) {
  if (skill.shape !== "script" || !skill.input_schema.properties.command) return [];
  if (command && (script || args?.length)) return [{ field: "command", message: "must be empty if you choose a script or arguments" }];
  return command || script ? [] : [{ field: "command", message: "is required, unless you choose a script" }];
}

/** The option that the instructions put before a file in a command for this script, if any. */
function optionForFile(skill, script, path) {
  const extension = path.slice(path.lastIndexOf("."));
  for (const line of script ? skill.instructions.replace(/\\\r?\n/g, " ").split("\n") : []) {
    const words = line.split(script)[1]?.split(/[\s`"']+/) ?? [];
    const at = words.findIndex((word) => word.endsWith(extension));
    if (at > 0) return /^--?(?!o)[\w-]+$/.test(words[at - 1]) ? [words[at - 1]] : [];
  }
  return [];
}

/**
 * Makes the form name a file that was just added: in an empty field, or in the place of the file
 * that it named `before`. A line that holds only that file also follows the chosen script.
 */
export function nameFile(form, skill, path, before) {
  const asWord = (name) => name?.replace(/^-/, "./-");
  const [word, old] = [asWord(path), asWord(before)];
  const line = form.querySelector(".line");
  if (!line) {
    const fields = [...form.querySelectorAll("textarea[data-path]")];
    const target = fields.find(({ value }) => value === old)
      ?? fields.find(({ dataset, value }) => TAKES_A_PATH.test(dataset.path) && !value);
    if (isProcess(skill) && target) target.value = word ?? "";
    return;
  }
  try {
    const words = splitWords(line.value);
    const script = form.querySelector("[data-path=script]").selectedOptions[0].text;
    const isOnlyFile = !words.length || (words.length === 1 && words[0] === old);
    if (isOnlyFile) line.value = joinWords(word ? [...optionForFile(skill, script, path), word] : []);
    else if (word && words.includes(old)) line.value = joinWords(words.with(words.indexOf(old), word));
  } catch {
    // The line is half typed, and is left as it is.
  }
}

/** The command that an input runs, so that a result says which files it is about. */
export const commandOf = (skill, { command, script, args }) =>
  skill.shape === "script" ? String(command ?? joinWords([script, args ?? []].flat().map(String))).slice(0, 300) : null;

/** Takes the script out of a whole command that was copied into the arguments. */
export function takeScriptFromLine(form) {
  const [script, line] = ["script", "args"].map((path) => form.querySelector(`[data-path=${path}]`));
  if (!script?.options || !line?.matches(".line") || !INTERPRETER.test(line.value)) return;
  const command = line.value.replace(INTERPRETER, "").replace(/^\.\//, "");
  const named = [...script.options].find((option) => option.value && command.split(/\s/, 1)[0] === option.text);
  if (named) [script.value, line.value] = [named.value, command.slice(named.text.length).trimStart()];
}
