"""The words of a contract, in English and Chinese, and the other ways people spell them."""

import re

from skill_operator.contract.diagnostics import Place, Report, quote, suggestion
from skill_operator.contract.schema.json_schema import Schema


def _index(**spellings: str) -> dict[str, str]:
    """Maps each spelling to its meaning.

    An argument lists one meaning's spellings, split by `|`.
    """
    return {word: meaning for meaning, words in spellings.items() for word in words.split("|")}


SECTIONS = _index(
    description="description|overview|summary|purpose|描述|说明|功能描述|功能说明|简介|概述",
    inputs="input parameters|inputs|input|parameters|input fields|input schema|"
    "输入参数|输入|参数|入参",
    output="output format|output|outputs|output example|output schema|returns|"
    "输出格式|输出|输出示例|返回值|返回格式|出参",
    examples="examples|example|example calls|example call|usage examples|示例调用|示例|调用示例",
    errors="error codes|error code|errors|错误码|错误代码|错误",
    when_to_use="when to use|何时使用|使用场景|适用场景",
    when_not_to_use="when not to use|何时不使用|不适用场景",
)
INPUT_COLUMNS = _index(
    field="field|name|parameter|param|field name|字段|字段名|参数|参数名|名称",
    type="type|data type|类型|数据类型",
    required="required|必填|是否必填|必需|必须|必选",
    default="default|default value|默认值|默认|缺省值",
    description="description|notes|meaning|说明|描述|含义|备注",
)
EXAMPLE_COLUMNS = _index(input="input|input json|json|request|输入|输入 json|输入json|请求|入参")
ERROR_COLUMNS = _index(
    code="code|error code|error|码|错误码|代码|错误代码",
    meaning="meaning|description|message|cause|含义|说明|描述|原因",
    hint="what to check|hint|fix|suggestion|action|resolution|排查建议|建议|处理建议|解决方法",
)
BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "是"), True),
    **dict.fromkeys(("false", "no", "off", "否"), False),
}
REQUIRED = {
    **BOOLEANS,
    **dict.fromkeys(("y", "✅", "✓", "✔", "☑", "√"), True),
    **dict.fromkeys(("required", "必填", "必需", "必须", "必选"), True),
    **dict.fromkeys(("n", "❌", "✗", "✘", "×", "-", "—"), False),
    **dict.fromkeys(("optional", "可选", "选填", "非必填"), False),
}
_TYPES = _index(
    string="string|str|text|字符串|文本",
    integer="integer|int|long|int32|int64|整数|整型",
    number="number|float|double|decimal|数字|数值|浮点数",
    boolean="boolean|bool|布尔|布尔值",
    array="array|list|数组|列表",
    object="object|dict|map|对象|字典",
    any="any|任意",
)
_LIST_OF = re.compile(r"(?:array|list) ?[<\[](.+)[>\]]|(?:array|list) of (.+?)s?|(.+)\[\]")
_PLACEHOLDER = re.compile(
    r"\{\{[^{}]*\}\}|^(<[^<>]*>|\{[^{}]*\}|(TODO|TBD|FIXME)(:.*)?|待填写|待补充|\.\.\.)$"
)


def lookup(words: dict[str, str], text: str) -> str | None:
    """Returns what a heading means, whatever its case, number, emoji or added translation."""
    unnumbered = re.sub(r"^[\W\d_]*([一二三四五六七八九]、)?", "", text[:80].lower())
    untranslated = re.split(r"[(（/]", unnumbered)[0]
    return words.get(re.sub(r"[\W_]+", " ", untranslated).strip())


def type_schema(text: str, at: Place, report: Report) -> Schema:
    """Returns the schema for a type's name, such as `int` or `list of strings`."""
    word, lists = text.lower(), 0
    while lists < 8 and (match := _LIST_OF.fullmatch(word)):
        word = (match[1] or match[2] or match[3]).strip()
        lists += 1
    if word not in _TYPES:
        report.error(
            at,
            "type",
            f"{quote(text)} is not a type. Use string, integer, number, boolean, array, "
            f"array<string> or object.{suggestion(word, _TYPES.values())}",
        )
        return {}
    canonical = _TYPES[word]
    schema: Schema = {} if canonical == "any" else {"type": canonical}
    for _ in range(lists):
        canonical = f"array<{canonical}>"
        schema = {"type": "array", "items": schema}
    if canonical != text:
        warn_of_spelling(text, canonical, at, report)
    return schema


def warn_of_spelling(text: str, canonical: str, at: Place, report: Report) -> None:
    report.warning(at, "spelling", f"{quote(text)} was read as {canonical!r}. Write {canonical!r}.")


def refuse_placeholder(text: str, at: Place, report: Report) -> None:
    """Reports text that was left as a template had it, such as `{{name}}` or `TODO`."""
    if match := _PLACEHOLDER.search(re.sub(r"`[^`]*`", "``", text)):
        message = f"{quote(match[0])} is a template placeholder. Fill it in, or use backticks."
        report.error(at, "placeholder", message)
