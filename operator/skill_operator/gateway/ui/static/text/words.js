// Turns one line into a script's arguments and back, with a shell's quotes and nothing else of it.

// Word processors and phones turn straight quotes into curly ones. Those count at a word's start.
// A backslash at a line's end and a comment count as white space.
const PART = /((?:\s+#(?= )[^\n]*|\s|\\\n)+|$)|"((?:\\.|[^"\\])*)"|'([^']*)'|(?<![^\s=])(?:“([^”]*)”|‘([^’]*)’)|\\(["'\s])|(.)/gs;
const OPERATOR = /^(?:\d?>.*|<.*|\|\|?|&&?)$/;

/** Throws an Error that says what to mend. */
export function splitWords(line) {
  const words = [];
  let word = null;
  for (const [part, space, double, single, curly, curlySingle, escaped, plain] of line.matchAll(PART)) {
    if (plain === '"' || plain === "'") {
      throw new Error(`has a ${plain} that is not closed. To keep it, put the word in the other kind of quotes`);
    }
    if (space === undefined) {
      word ??= { text: "", typed: "" };
      word.text += double?.replace(/\\(["\\])/g, "$1") ?? single ?? curly ?? curlySingle ?? escaped ?? plain;
      word.typed += part;
    } else if (word) {
      if (OPERATOR.test(word.typed)) {
        throw new Error(`has ${word.typed}, but no shell runs here. Leave it out, or put it in quotes`);
      }
      words.push(word.text);
      word = null;
    }
  }
  return words;
}

const quoted = (word) =>
  /^[^\s"'“‘\\<>|&#]+$/.test(word) ? word : `"${word.replace(/["\\]/g, "\\$&")}"`;

export const joinWords = (words) => words.map(quoted).join(" ");
