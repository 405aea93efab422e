"""Random JSON Schemas, with values that jsonschema accepts and near misses that it refuses.

python tests/oracle/schemas.py

Values are in canonical form: an object has its declared properties in order, and others after them.
"""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

from jsonschema import Draft202012Validator

random = Random(16)
Drawn = tuple[Any, Callable[[], Any]]

LETTERS = 'ab Z9"\\\n/é北😀'
PATTERNS = {
    "^[A-Z]{2}-\\d{3,4}$": ["AB-123", "XY-9876", "ab-123", "AB-12"],
    "^(ab|c)+$": ["abc", "cab", "a", ""],
    "b[0-9]": ["xb1y", "b0", "bb", "1b"],
    '^[^"a]*é$': ["é", "b\\é", 'b"é', "aé"],
}
FORMATS = {
    "date": ["2024-02-29", "1999-12-31", "2023-02-29", "2024-13-01"],
    "uuid": ["123e4567-e89b-12d3-a456-426614174000", "123e4567"],
    "ipv4": ["192.0.2.255", "0.0.0.0", "192.0.2.256", "1.2.3"],
    "ipv6": ["::1", "2001:db8::8a2e:370:7334", "1::2::3"],
    "email": ["ada@example.org", "ada"],
}
SCALARS = [None, True, False, 0, -7, 2.5, "", "a\n", [1, "b"], {"k": None}]


def some(**keywords: Any) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if random.random() < 0.6}


def string(_: int) -> Drawn:
    def text() -> str:
        return "".join(random.choices(LETTERS, k=random.randint(0, 6)))

    keyword, table = random.choice([("pattern", PATTERNS), ("format", FORMATS), ("", {})])
    if not table:
        return {"type": "string", **some(minLength=random.randint(0, 2), maxLength=4)}, text
    name = random.choice(list(table))
    return {"type": "string", keyword: name}, lambda: random.choice(table[name])


def number(_: int) -> Drawn:
    is_whole = random.random() < 0.5
    low = random.randint(-1200, 1200) if is_whole else random.randint(-1200, 1200) / 8
    high = low + random.choice([2, 17, 950])
    keys = random.choice([("minimum", "maximum"), ("exclusiveMinimum", "exclusiveMaximum")])
    bounds = some(**dict(zip(keys, (low, high), strict=True)))
    steps = [-10, -1, 0, 1, 10] + ([] if is_whole else [-0.125, 0.0625])
    schema = {"type": "integer" if is_whole else "number", **bounds}
    return schema, lambda: random.choice([low, high]) + random.choice(steps)


def choice(_: int) -> Drawn:
    schemas = [{"enum": random.sample(SCALARS, 4)}, {"const": "a\n"}, {"type": ["boolean", "null"]}]
    return random.choice(schemas), lambda: random.choice(SCALARS)


def array(depth: int) -> Drawn:
    items, item = anything(depth + 1)
    schema = {"type": "array", "items": items, **some(minItems=1, maxItems=2)}
    return schema, lambda: [item() for _ in range(random.randint(0, 3))]


def record(depth: int) -> Drawn:
    members = {key: anything(depth + 1) for key in random.sample(["a", "ab", "é", 'q"'], 2)}
    others, other = anything(9)
    schema = {
        "type": "object",
        "properties": {key: own for key, (own, _) in members.items()},
        "required": random.sample(list(members), random.randint(0, 2)),
        **some(additionalProperties=random.choice([False, others])),
    }

    def value() -> dict[str, Any]:
        declared = {key: draw() for key, (_, draw) in members.items() if random.random() < 0.8}
        return declared | ({"abc": other()} if random.random() < 0.3 else {})

    return schema, value


def any_of(depth: int) -> Drawn:
    # Two objects could declare their properties in different orders.
    schemas, draws = zip(anything(depth + 1), anything(9), strict=True)
    return {"anyOf": list(schemas)}, lambda: random.choice(draws)()


def anything(depth: int) -> Drawn:
    nested = [array, record, record, any_of] if depth < 2 else []
    return random.choice([string, string, number, choice, *nested])(depth)


def tree() -> Drawn:
    leaf, draw = anything(9)
    children = {"type": "array", "items": {"$ref": "#/$defs/node"}, "maxItems": 2}
    node = {"type": "object", "properties": {"v": leaf, "c": children}, "required": ["v"]}

    def value(depth: int = 0) -> Any:
        return {"v": draw(), "c": [value(depth + 1) for _ in range(random.randint(0, 2 - depth))]}

    return {"$defs": {"node": node}, "$ref": "#/$defs/node"}, value


def validator_of(schema: Any) -> Any:
    return Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def case(schema: Any, draw: Callable[[], Any]) -> dict[str, Any]:
    texts = dict.fromkeys(json.dumps(draw(), ensure_ascii=False) for _ in range(40))
    valid = [text for text in texts if validator_of(schema).is_valid(json.loads(text))]
    return {
        "schema": schema,
        "valid": valid[:3],
        "invalid": [x for x in texts if x not in valid][:3],
    }


if __name__ == "__main__":
    cases = [case(*(tree() if i % 15 == 0 else anything(0))) for i in range(120)]
    lines = ",\n".join(json.dumps(each, ensure_ascii=False) for each in cases)
    Path(__file__).with_suffix(".json").write_text(f"[\n{lines}\n]\n")
