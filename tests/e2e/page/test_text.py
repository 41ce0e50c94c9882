"""The page's readers of text, as tables. They run in the browser, as they do for a person."""

import csv
import io
import random

import pytest

NUMBERS = {
    ".5": "0.5",
    " +5. ": "5",
    "007": "7",
    "\u22120,25": "-0.25",
    "3,6": "3.6",
    "1,000,000.5": "1000000.5",
    "1\u202f000": "1000",
    "１２．５": "12.5",
    "1e3": "1000",
    "9007199254740993": "9007199254740993",
    "1,500": "could be read in two ways. Type 1500 or 1.5",
    "250.000": "could be read in two ways. Type 250000 or 250",
    "3.625": "3.625",
    "0,125": "0.125",
    "1.234,56": "1234.56",
    "1.000.000": "1000000",
    "1,000,5": "must be a number",
    "10²": "must be a number",
    "3.6%": "must be a number",
    ".": "must be a number",
}
WHOLE_NUMBERS = {"1,500": "1500", "1.500": "could be read in two ways", "x": "must be a"}
LINES = {
    "sales.csv  --output sales.json ": ["sales.csv", "--output", "sales.json"],
    "'a b' \"c d\" e\\ f ''": ["a b", "c d", "e f", ""],
    "--delimiter ';' --name=“Ann Lee” it’s": ["--delimiter", ";", "--name=Ann Lee", "it’s"],
    "C:\\data \\d+ $HOME * '>' a>b": ["C:\\data", "\\d+", "$HOME", "*", ">", "a>b"],
    "a\nb\\": ["a", "b\\"],
    "a \\\n  b#c #d  # a comment\ne": ["a", "b#c", "#d", "e"],
    "Bob's.csv": "has a ' that is not closed",
    "a.csv > b.json": "has >, but no shell runs here",
    "a | b": "has |, but no shell runs here",
}
LINK = 'target="_blank" rel="noopener noreferrer"'
DOCUMENTS = {
    "\ufeff---\r\nname: a\r\n---\r\n# A b": '<h3 data-anchor="a-b">A b</h3>',
    "a **b *c*** `**d**` e_f_g": "<p>a <strong>b <em>c</em></strong> <code>**d**</code> e_f_g</p>",
    "3. a\n   - b\n4. c": '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p>',
    "````md\n```\n<b>\n````": '<pre tabindex="0">```\n&lt;b&gt;</pre>',
    "> a\nb\n\n---": "<blockquote><p>a\nb</p></blockquote><hr>",
    "a | b\n-|-\n`c\\|d` | e": "<td><code>c|d</code></td><td>e</td>",
    "[a][b]\n\n[b]: https://a.example": f'<a href="https://a.example" {LINK}',
    "See https://a.example/b.": f'<a href="https://a.example/b" {LINK}',
    "![a](https://a.example/b.png)": f'<a href="https://a.example/b.png" {LINK}',
    "[a](javascript:alert(1))": '<p><span title="javascript:alert(1)">a</span></p>',
    "[a](<data:text/html,b>) [c](//d)": '<span title="data:text/html,b">a</span> <span',
    "<script>a</script>": "<p>&lt;script&gt;a&lt;/script&gt;</p>",
    "> " * 5000 + "a": "&gt; a</pre>",
}


@pytest.fixture
def each(shared_serve, page):
    """Applies a function, which sees a module as `m`, to each case. An error gives its message."""
    page.goto(f"{shared_serve.url}/ui/")
    script = """async (cases) => {
      const m = await import("./text/%s.js");
      return cases.map((x) => { try { return %s; } catch (error) { return error.message; } });
    }"""
    return lambda module, function, cases: page.evaluate(script % (module, function), list(cases))


def holds(table, found):
    for (case, wanted), got in zip(table.items(), found, strict=True):
        is_message = isinstance(wanted, str) and " " in wanted
        assert got.startswith(wanted) if is_message else got == wanted, (case, got)


def test_numbers_are_read_as_people_type_them(each):
    holds(NUMBERS, each("numbers", "JSON.stringify(m.readNumber(x, false))", NUMBERS))
    holds(WHOLE_NUMBERS, each("numbers", "JSON.stringify(m.readNumber(x, true))", WHOLE_NUMBERS))


def texts(rng, alphabet, count):
    return ["".join(rng.choices(alphabet, k=rng.randrange(5))) for _ in range(count)]


def test_a_line_is_split_into_arguments_and_any_arguments_survive_as_a_line(each):
    holds(LINES, each("words", "m.splitWords(x)", LINES))
    rng = random.Random(1)
    lists = [texts(rng, "a \t\n\"'\\“”‘’>|&=2#", 3) for _ in range(1000)]
    assert each("words", "m.splitWords(m.joinWords(x))", lists) == lists


def test_a_table_is_read_as_it_was_written(each):
    rng, tables, files = random.Random(2), [], []
    for separator in ",;\t" * 100:
        tables.append([["a", "b", "c"], *(texts(rng, 'a ,;\t\n"', 3) for _ in range(3))])
        csv.writer(file := io.StringIO(), delimiter=separator).writerows(tables[-1])
        files.append(file.getvalue())
    assert each("csv", "m.readRows(x)", files) == tables


def test_markdown_becomes_elements_and_never_markup(each):
    found = each("markdown", "m.markdown(x).innerHTML", DOCUMENTS)
    for (source, wanted), got in zip(DOCUMENTS.items(), found, strict=True):
        assert wanted in got and "name: a" not in got, (source[:80], got[:300])
