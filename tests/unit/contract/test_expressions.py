"""What an expression gives, what is refused before it runs, and what it may cost."""

import pytest

from skill_operator.contract import exact_json
from skill_operator.contract.expressions.evaluation import typed
from skill_operator.contract.expressions.syntax import ExpressionError
from skill_operator.contract.expressions.templates import fill, infer_template

FIELDS = {
    "count": {"type": "integer"},
    "ratio": {"type": "number"},
    "price": {"type": "number"},
    "name": {"type": "string"},
    "note": {"type": "string"},
    "rows": {"type": "array", "items": {"type": "object"}},
    "many": {"type": "array"},
}
SCHEMA = {"type": "object", "properties": FIELDS, "additionalProperties": False}
DATA = b"""{"count": 7, "ratio": 7, "price": 0.10000000000000000001, "many": %a,
    "name": "${{ 1 }} \\u0000\\"", "rows": [{"id": 1}, {"id": 2, "tag": "b"}]}""" % [*range(1000)]


def filled(template):
    return fill(template, {"inputs": typed(exact_json.loads(DATA), SCHEMA)}).decode()


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1 + 2 * 3 - -1", "8"),
        ("[-7 / 2, -7 % 2, inputs.count / 2, inputs.ratio / 2]", "[-3,-1,3,3.5]"),
        ("0.1 + 0.2 == 0.3", "true"),
        ("inputs.price", "0.10000000000000000001"),
        ("inputs.price * inputs.price + 1", "1.0100000000000000000020000000000000000001"),
        ("[double(inputs.many[7]) / 2, int(inputs.many[7]) / 2]", "[3.5,3]"),
        ("inputs.name", '"${{ 1 }} \\u0000\\""'),
        ("[inputs.note == null, has(inputs.note), has(inputs.count)]", "[true,false,true]"),
        ("1 / 0 > 0 || true", "true"),
        ("false && 1 / 0 > 0", "false"),
        ("inputs.count > 5 ? 'many' : 'few'", '"many"'),
        ("inputs.rows.filter(row, has(row.tag)).map(row, row.id)", "[2]"),
        ("[inputs.rows.all(r, r.id > 0), inputs.rows.exists_one(r, r.id > 0)]", "[true,false]"),
        ("[2 in [1, 2], 'a' in {'a': 1}, true in inputs.many, 1 == 1.0]", "[true,true,false,true]"),
        ("{'a': {'b': '}}'}}", '{"a":{"b":"}}"}}'),
        ("' a,b '.trim().split(',').join('-').upperAscii()", '"A-B"'),
        ("[size('é'), int('12'), int(2.9), string(1.50)]", '[1,12,2,"1.50"]'),
        (r"'A12'.matches(r'^A\d+$')", "true"),
        ("size(inputs.many.map(n, n * 2))", "1000"),
    ],
)
def test_values(expression, expected):
    template = f"${{{{ {expression} }}}}"
    infer_template(template, {"inputs": SCHEMA})
    assert filled(template) == expected


def test_text_around_an_expression_makes_text_and_other_values_keep_their_type():
    template = {"a": "n=${{ inputs.count }} ${{ [1, 'x'] }}", "b": ["${{ inputs.count }}\n", 2]}
    assert filled(template) == '{"a":"n=7 [1, \\"x\\"]","b":[7,2]}'


@pytest.mark.parametrize(
    ("template", "said"),
    [
        ("${{ inputs.cuont }}", "count"),
        ("${{ input.count }}", "inputs"),
        ("${{ inputs.count + 'a' }}", "does not take integer and string"),
        ("${{ inputs.many[7] / 2 }}", "drops the fraction"),
        ("${{ sizes(inputs.rows) }}", "mean 'size'"),
        ("${{ inputs.count ? 1 : 2 }}", "boolean"),
        ("${{ inputs.count > }}", "ends too soon"),
        ("${{ inputs.count = 1 }}", "not CEL"),
        ("${{ inputs.count }", "lacks its closing"),
        ("${{ " + "!" * 100 + "true }}", "levels deep"),
        ("${{ " + "1+" * 2000 + "1 }}", "2000 characters"),
    ],
)
def test_what_cannot_be_right_is_refused_before_it_runs(template, said):
    with pytest.raises(ExpressionError, match=said):
        infer_template(template, {"inputs": SCHEMA})


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("inputs.count / 0", "zero"),
        ("inputs.rows[2]", "no item 2"),
        ("inputs.rows[0].tag", "tag"),
        ("size(inputs.note)", "null"),
        ("'Dear' }} ${{ inputs.note", "'inputs.note' is null"),
        ("1e999 + 1e-999", "1,000 digits"),
        ("9223372036854775807 + inputs.count", "64 bits"),
        ("inputs.many.map(a, inputs.many.map(b, 1))", "too much work"),
        ("'aaaaaaaa'" + ".replace('a', 'aaaaaaaaaaaaaaaa')" * 9, "MiB|too much work"),
    ],
)
def test_a_fault_in_the_data_and_a_costly_expression_are_errors(expression, said):
    with pytest.raises(ExpressionError, match=said):
        filled(f"${{{{ {expression} }}}}")
