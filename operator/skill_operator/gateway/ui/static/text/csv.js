// Reads the rows of a table for a preview. The first line tells the separator.

const SEPARATORS = [",", ";", "\t", "|"];

export function readRows(text) {
  const header = text.replace(/"[^"]*"/g, "").split(/[\r\n]/, 1)[0];
  const [separator] = SEPARATORS.toSorted((a, b) => header.split(b).length - header.split(a).length);
  const cell = new RegExp(
    `(?:"([^"]*(?:""[^"]*)*)"|([^${separator}\\r\\n]*))([${separator}]|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    rows.at(-1).push(plain ?? quoted.replaceAll('""', '"'));
    if (!end) break;
    if (end !== separator) rows.push([]);
  }
  return rows.filter((row) => row.length > 1 || row[0]);
}
