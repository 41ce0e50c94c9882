"""Every skill has a function name that models accept and that leads back to it alone."""

import re

from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import RouteTable
from skill_operator.catalog.functions import FunctionNames, function_name


def test_function_names_lead_back_to_their_skills():
    routes = RouteTable("default", None)
    known = FunctionNames(routes)
    namespaces = ["default", "team", *("n" * length for length in (44, 45, 46, 47, 63))]
    names = ["a.b", "a-b", "0123456789abcdef", "x" * 62 + "a", "x" * 62 + "b"]
    keys = [ObjectKey(namespace, name) for namespace in namespaces for name in names]
    for key in keys:
        routes.put(key, SkillStatus(), [])
    for key in keys:
        name = function_name(routes.name_for(key))
        assert re.fullmatch(r"[-a-zA-Z0-9_]{1,64}", name)
        assert known.resolve(name) == key
    for key in keys:
        routes.remove(key)
        name = function_name(routes.name_for(key))
        assert known.resolve(name) == routes.key_for(name)
