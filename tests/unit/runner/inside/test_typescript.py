"""TypeScript runs in the sandbox as its authors write it, for tsx, ts-node or Bun."""

import base64
import os
import shutil

import pytest

pytestmark = pytest.mark.skipif(
    not (shutil.which("esbuild") and shutil.which("node")) and not os.environ.get("CI"),
    reason="needs esbuild and node on PATH",
)

LIBRARY = {
    "lib/shapes.ts": """
        export interface Shape { sides: number }
        export enum Kind { Round, Flat }
        export namespace Names { export const first = "square" }
        export class Box { constructor(public side: number) {} }
        if (import.meta.main || require.main === module) console.log("a library ran as main");
    """,
    "lib/index.ts": 'export { type Shape, Kind } from "./shapes";',
    "lib/old.ts": "const half = (n: number) => n / 2;\nmodule.exports = { half };",
    "lib/data.json": '{"answer": 42}',
    "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./lib/*"]},}, /* a comment */}',
}
PROGRAMS = {
    "types.ts": (
        """
        import { Shape, Kind, Names, Box } from "./lib/shapes";
        const shape: Shape = { sides: new Box(4).side };
        console.log(shape.sides, Kind[1], Names.first);
        """,
        "4 Flat square",
    ),
    "paths.ts": (
        """
        import { Kind } from "./lib";
        import { Kind as A } from "./lib/shapes.js";
        import { Kind as B } from "./lib/shapes.ts";
        import { Kind as C } from "@/shapes";
        import data, { answer } from "./lib/data.json";
        console.log(new Set([Kind, A, B, C]).size, data.answer, answer);
        """,
        "1 42 42",
    ),
    "mixed.ts": (
        """
        import modern from "@acme/modern";
        import { twice } from "legacy";
        import * as legacy from "legacy";
        import deep from "legacy/deep";
        import { half } from "./lib/old";
        const { Kind } = require("./lib/shapes");
        const late = await import("./lib/shapes");
        console.log(modern, twice(1), legacy.twice(2), deep, half(6), Kind.Flat, late.Kind.Flat);
        """,
        "modern 2 4 deep 3 1 1",
    ),
    "own_names.ts": (
        """
        import { createRequire } from "node:module";
        import { basename } from "path";
        const require = createRequire(import.meta.url), __dirname = "mine";
        console.log(require("legacy").twice(4), __dirname, basename(__filename));
        """,
        "8 mine own_names.ts",
    ),
    "main.ts": (
        """
        import "./lib/shapes";
        const here = [__dirname, import.meta.dir, import.meta.dirname];
        const byUrl = import.meta.url === `file://${process.argv[1]}`;
        console.log(import.meta.main, require.main === module, byUrl);
        console.log(here.every((folder) => folder === process.env.SKILL_DIR));
        """,
        "true true true\ntrue",
    ),
    "common.ts": (
        """
        const { half } = require("./lib/old.js");
        module.exports = { half };
        if (require.main === module) console.log(half(8) as number);
        """,
        "4",
    ),
    "waits.ts": ('await (async () => console.log("exports" as string))();', "exports"),
    "for_bun.ts": (
        """#!/usr/bin/env bun
        await Bun.write("out/a.json", new TextEncoder().encode("[1]"));
        await Bun.write(Bun.file("b.json"), Bun.file("out/a.json"));
        console.log(await Bun.file("b.json").json(), await Bun.stdin.text(), typeof Bun);
        """,
        "[ 1 ]  undefined",
    ),
    "for_npx.ts": ("#!/usr/bin/env npx tsx\nconsole.log(2 as number);", "2"),
    "for_node.ts": ("#!/usr/bin/env -S node --experimental-strip-types\nconsole.log(3!);", "3"),
    "no_suffix": ("#!/usr/bin/env -S npx -y bun\nconsole.log(4 as number);", "4"),
}
SKILL = LIBRARY | {name: source for name, (source, _) in PROGRAMS.items()}


def test_each_way_of_writing_it_runs(scripts):
    run = scripts(SKILL)
    replies = {name: run(name) for name in PROGRAMS}
    seen = {name: (reply["stdout"] + reply["stderr"]).strip() for name, reply in replies.items()}
    assert seen == {name: printed for name, (_, printed) in PROGRAMS.items()}


def test_each_way_of_starting_it_runs_a_file_that_a_command_wrote(scripts):
    run = scripts({})
    source = 'import { twice } from "legacy";\nconsole.log(twice(+process.argv[2] as number));'
    for starter in ("node", "npx tsx", "npx -y bun", "bun run", "bunx ts-node"):
        reply = run(f"{starter} out/x.ts 21", {"out/x.ts": source})
        assert (reply["stdout"], reply["stderr"]) == ("42\n", ""), starter


def test_a_script_behind_a_link_knows_that_it_is_the_main_one(scripts):
    source = "console.log(import.meta.url === `file://${process.argv[1]}`);"
    run = scripts({"scripts/a.ts": source, "scripts/a.mjs": source})
    reply = run("ln -s $SKILL_DIR/scripts linked; tsx linked/a.ts; node linked/a.mjs")
    assert reply["stdout"] == "true\ntrue\n"


def test_a_callers_files_change_nothing_in_the_skills_code(scripts):
    sent = {
        "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./*"]}}',
        "package.json": '{"type": "commonjs", "imports": 1',
        "shapes.ts": "console.log('theirs')",
        "lib/shapes.ts": "console.log('theirs')",
        "node_modules/legacy/index.js": "console.log('theirs')",
        "node_modules/.bin/esbuild": "#!/bin/sh\necho theirs",
    }
    run = scripts(SKILL)
    for name in ("paths.ts", "mixed.ts"):
        assert run(name, sent)["stdout"].strip() == PROGRAMS[name][1]


def test_an_exception_names_its_line_in_the_source(scripts):
    source = "interface A {\n  a: 1\n}\n\nenum B { b }\nthrow new Error('here');"
    reply = scripts({"throws.ts": source})("throws.ts")
    assert reply["exit_code"] == 1
    assert "throws.ts:6" in reply["stderr"]


def test_a_syntax_error_is_found_without_running_the_file(scripts):
    runner = scripts(SKILL).runner
    broken = base64.b64encode(b"const a: number = 1;\nconst b: = 2;").decode()
    [problem] = runner.request("/parse", {"file": "main.ts", "base64": broken})[1][0]["problems"]
    assert (problem["line"], problem["message"]) == (2, 'SyntaxError: Unexpected "="')
    for name in ("mixed.ts", "no_suffix"):
        assert runner.request("/parse", {"file": name})[1][0]["problems"] == []
