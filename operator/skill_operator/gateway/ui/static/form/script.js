// Fits the form to a skill that runs as a process: one with scripts, commands or flags.

const INTERPRETER = /^(?:python3?|node|bash|sh|ruby|perl) +/;

export const isProcess = (skill) => Boolean(skill.output_schema?.properties?.stdout_file);

/** The schema for the form. Files come from the person's own list, unless the input names some. */
export function formSchema(skill, input) {
  if (!isProcess(skill)) return skill.input_schema;
  const { files, ...fields } = structuredClone(skill.input_schema.properties);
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

/** Takes the script out of a whole command that was copied into the arguments. */
export function takeScriptFromLine(form) {
  const [script, line] = ["script", "args"].map((path) => form.querySelector(`[data-path=${path}]`));
  if (!script?.options || !line?.matches(".line") || !INTERPRETER.test(line.value)) return;
  const command = line.value.replace(INTERPRETER, "").replace(/^\.\//, "");
  const named = [...script.options].find((option) => option.value && `${command} `.startsWith(`${option.text} `));
  if (named) [script.value, line.value] = [named.value, command.slice(named.text.length).trimStart()];
}
