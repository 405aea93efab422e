"""Writes chat_templates.json: what transformers renders from templates written for these tests.

Between them they use every construct that Weft supports, which includes all those in the templates
of Llama 2 and 3, SmolLM2, Mistral, Phi-3 and Qwen.
"""

import json
import os
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, PreTrainedTokenizerFast

MESSAGES = [
    {"role": "system", "content": " Weave well.\u00a0\n"},
    {"role": "user", "content": 'Is "é" 😀?'},
    {"role": "assistant", "content": "<mull>\nHm.\n</mull>\n\nNo."},
    {"role": "user", "content": "Why?"},
]
VARIABLES = {
    "kit": [
        {"name": "comb", "size": 2, "spec": {"teeth": [1, 2.0, None], "ok": True, "no": {}}},
        {"name": "Bobbin", "size": 1.5, "spec": {"teeth": []}},
    ]
}

TEMPLATES = {
    # White space
    "trim_blocks": "{% if true %}\n\na\n{% endif %}\nb{{ 1 }}\nc{# d #}\ne\n\n",
    "lstrip_blocks": " \t{% if true %}a {% endif %}\n  {# b #}  {% set c = 1 %}\n  {{ c }}",
    "minus": "a \n {{- 1 -}} \n b \n{%- if true -%} \n c {#- d -#} e{% endif %}",
    "plus": "  {%+ if true +%}\na\n  {#+ b +#}\n{{+ 1 }}{% endif %}",
    "line_ends": "a\r\n{% if true %}\r\nb\r{{ 'c\r\nd' }}{% endif %}\r\n",
    "braces": "{ a } }} %} {{ {'a': {'b': '}}'}} }}{# {{ #}{",
    # Expressions
    "strings": r"""{{ 'a\n\t\\\'' "b\"" ~ '\x41\u00e9\U0001F600\101\0\q' }}""",
    "numbers": "{{ [1, 2.50, 1e3, 1e16, 1.5e-5, 0.0001, -0.0, 1 / 3, true + 1, -2 | string] }}",
    "arithmetic": """{{ [1 + 2 * 3 - 4, 7 // 2, -7 // 2, -7 % 3, 7 % -3, 7.5 // 2,
    -7.5 % 2, 6 / 3] }}""",
    "sequences": "{{ 'ab' * 2 ~ 1 ~ none ~ nothing ~ 2 * [0] ~ ([1] + [2]) ~ 'c' * -1 }}",
    "comparisons": """{{ [1 == 1.0, 'a' < 'b', [1, 2] >= [1], 2 <= 1, 1 != '1',
    {'a': 1} == dict(a=1)] }}""",
    "membership": """{{ ['a' in 'cab', 1 not in (1, 2), 'role' in messages[0],
    1 in nothing, '' in ''] }}""",
    "logic": """{{ [0 or 'a', 1 and [], not 1 == 2, not none is none,
    false and nothing.a, '' or none] }}""",
    "conditions": """{{ 1 if false }}{{ 2 if false else 3 if true else 4 }}
{{ 5 + 1 if true else 0 }}""",
    "items": """{{ messages[-1].role ~ messages.0['role'] ~ messages[9]
    ~ kit[0].no ~ none.a ~ 'é😀'[1] }}""",
    "slices": """{% set s = 'aé😀de' %}
{{ [s[1:], s[:-1], s[::-1], s[::2], s[3:0:-2], s[-9:9], s[4:2], s[:], s[-1], s[9:-9:-1]] }}
{{ range(6)[1::2] | list }}{{ messages[::-1][0] }}""",
    "repr": r"""{{ ["a'b", 'a"b', 'a\'"', '\n\x01\xa0é\u200b', none, true, {}, []] }}{{ kit }}""",
    # Statements
    "branches": """{% for n in range(4) %}
{% if n == 0 %}a{% elif n == 1 %}b{% elif n == 2 %}c{% else %}d{% endif %}
{% endfor %}""",
    "loop_variable": """{% for c in 'xyz' %}
{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length] }}
{{ loop.previtem }}<{{ c }}<{{ loop['nextitem'] }}
{% endfor %}""",
    "loop_forms": """{% for key, value in kit[0].items() if key != 'size' %}
{{ key }}{{ ',' if not loop.last }}
{% endfor %}
{% for x in nothing %}a{% else %}empty{% endfor %}
{% for n in range(9, 0, -2) %}
{% if n == 7 %}{% continue %}{% elif n == 3 %}{% break %}{% endif %}
{% for m in [1, 2] %}{{ n * m }}:{{ loop.index }} {% endfor %}{{ loop.index }}
{% endfor %}""",
    "scopes": """{% set a = 1 %}{% if true %}{% set b, c = 2, 3 %}{% endif %}
{% for n in [1, 2] %}{{ a }}{% set a = a + 5 %}{{ a }}{% endfor %}{{ [a, b, c] }}{{ n }}""",
    "namespace": """{% set seen = namespace(count=0) %}
{% for m in messages %}{% set seen.count = seen.count + 1 %}{% set seen.last = m.role %}{% endfor %}
{{ seen.count }} {{ seen.last }} {{ seen.other is defined }}""",
    "blocks": """{% set text %} a{{ 1 }} {% endset %}[{{ text | trim }}]
{% generation %}b{% endgeneration %}""",
    "macros": """{% macro count(n, gap='-', end=gap * 2) %}
{{ n }}{{ gap ~ count(n - 1, gap=gap) if n else end }}{{ mark }}
{%- endmacro %}
{% set mark = '.' %}{{ count(2) }} {{ count(1, '+', end='!') | length }}""",
    # Built-in functions
    "tests": """{% for x in [nothing, none, true, false, 1, 1.5, 'a', [], {}] %}
{{ [x is defined, x is undefined, x is none, x is boolean, x is true, x is false, x is integer,
    x is float, x is number, x is string, x is mapping, x is iterable, x is not sequence]
   | map('int') | join }}
{% endfor %}
{{ [3 is odd, 3 is even, 9 is divisibleby 3, 1 is in [1], 2 is gt(2), 2 is ge 2, 1 is ne 1] }}""",
    "strip": r"""{% set s = messages[0].content %}
{{ [s.strip(), s.lstrip(), s.rstrip(), s | trim, 'éaèé'.strip('é'), '\n a\n'.lstrip('\n'),
    'xx'.rstrip('x'), '-a-' | trim('-')] }}""",
    "split": """{{ ['a,,b'.split(','), ' a  b c '.split(), ' a  b c '.split(none, 1),
    'a--b--c'.split('--', maxsplit=1), ''.split(','), ''.split()] }}""",
    "string_methods": """{{ ['abc'.startswith('ab'), 'abc'.endswith(('x', 'c')), 'éb'.find('b'),
    'a'.find('b'), '+'.join(['a', 'b']), 'aaa'.replace('a', 'bc', 2),
    'a.b' | replace('.', '')] }}""",
    "cases": "{{ ['é a'.upper(), 'É A' | lower, 'éA b' | capitalize, 'éA b-c' | title] }}",
    "dict_methods": """{% set d = {'b': 1, 'a': none, 'b': 2} %}
{{ [d.get('b'), d.get('c'), d.get('c', 3), d.get('a', 3), d.keys() | list, d.values() | list] }}
{% for k, v in d | items %}{{ k }}{{ v }}{% endfor %}
{% for k, v in d | dictsort %}{{ k }}{% endfor %}""",
    "tojson": r"""{{ kit | tojson }} {{ messages[1] | tojson }} {{ '<&\\\x01\b\x7f' | tojson }}
{{ kit | tojson(indent=2) }}
{{ messages[1] | tojson(ensure_ascii=true, separators=(',', ':'), sort_keys=true) }}""",
    "selection": """{{ messages | selectattr('role', 'equalto', 'user')
    | map(attribute='content') | list }}
{{ kit | rejectattr('spec.teeth') | join(', ', attribute='name') }}
{{ [0, 1, 2] | select | list }}{{ [1, 2] | reject('odd') | list }}
{{ kit | map(attribute='spec.ok', default='?') | list }}{{ ['a'] | map('upper') | first }}""",
    "filters": r"""{{ ['é😀' | length, kit[0] | count, nothing | length, 'ab' | list, [1, 2] | last,
    'aé' | reverse, [1, 2] | reverse | list, nothing | default('a'), '' | d('b', true),
    none | default('c'), ' 12 ' | int, '3.7' | int, -3.7 | int, 'x' | int(5), 'a' | safe | length,
    kit | sort(attribute='name') | map(attribute='size') | list, [1, 3, 2] | sort(reverse=true),
    'a\n\nb' | indent, 'a\n\nb' | indent(1, true, true)] }}""",
    "float": """{{ [2 | float, ' 1.5e1 ' | float, 'x' | float, none | float(2.5),
    true | float] }}""",
    "format": """{{ ['{}<{}>'.format('é', [1]), '{1}{0}{1}'.format(1, none),
    '{{{a}}} }}'.format(a=2.0)] }}""",
    "integer_keys": """{% set d = {2: 'a', 1: 'b', 2: 'c'} %}
{{ [d, d[1], d.get(2), d['1'] is defined, 1 in d, 3 in d, d == {1: 'b', 2: 'c'}] }}
{{ d | tojson(sort_keys=true) }}{% for k, v in d | dictsort %}{{ k + 1 }}{% endfor %}""",
    "filter_blocks": """{% filter trim | replace('a', 'bc') %} a{{ 1 }} {% endfilter %}.
{% set text | upper %}a{% filter indent(1) %}b
c{% endfilter %}{% endset %}{{ text }}""",
    "given_variables": """{{ [bos_token, eos_token, tools, documents, add_generation_prompt,
    strftime_now is defined, strftime_now('%%'), strftime_now('%Y') | length,
    pad_token is defined] }}""",
    # Whole templates, in the manners of the real ones
    "folded_system": (
        "{% if messages[0]['role'] == 'system' %}{% set rest = messages[1:] %}"
        "{% set rules = messages[0]['content'] %}{% else %}{% set rules = false %}{% endif %}"
        "{% for m in rest %}{% if (m['role'] == 'user') != (loop.index0 % 2 == 0) %}"
        "{{ raise_exception('Take turns') }}{% endif %}"
        "{% set said = '((' + rules + '))' + m['content'] if loop.first and rules != false "
        "else m['content'] %}"
        "{{ bos_token + 'Q ' + said.strip() if m['role'] == 'user' else ' A ' + said + eos_token }}"
        "{% endfor %}"
    ),
    "hidden_thoughts": r"""{{- bos_token }}
{%- set last = namespace(question=none) %}
{%- for m in messages[::-1] %}
    {%- if last.question is none and m.role == 'user' %}
        {%- set last.question = messages | length - loop.index %}
    {%- endif %}
{%- endfor %}
{#- Only the thoughts after the last question stay. #}
{%- for m in messages %}
    {%- set said = m.content %}
    {%- if loop.index0 < last.question and '</mull>' in said and not m.calls %}
        {%- set said = said.split('</mull>')[-1].lstrip('\n') %}
    {%- endif %}
    {{- '[' + m.role + ']\n' + said | trim + eos_token + '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '[assistant]\n' }}
{%- endif %}
""",
}


def main() -> None:
    gpt2: Any = AutoTokenizer.from_pretrained("openai-community/gpt2")
    gpt2.bos_token, gpt2.eos_token = "<s>", "</s>"
    lines = [f'  "messages": {json.dumps(MESSAGES)}', f'  "variables": {json.dumps(VARIABLES)}']
    cases = []
    for name, source in TEMPLATES.items():
        text = gpt2.apply_chat_template(
            MESSAGES, chat_template=source, add_generation_prompt=True, tokenize=False, **VARIABLES
        )
        cases.append(f'    "{name}": {json.dumps({"source": source, "text": text})}')
    lines.append('  "templates": {\n' + ",\n".join(cases) + "\n  }")

    smollm2: Any = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    # This class takes tokenizer.json as it is. LlamaTokenizer would replace its normaliser.
    phi3: Any = PreTrainedTokenizerFast.from_pretrained(
        Path(os.environ["WEFT_TEST_DATA"]) / "hf-tokenizers/phi-3-mini"
    )
    for name, tokenizer in {"smollm2": smollm2, "phi3": phi3}.items():
        ids = [
            tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
            for messages in (MESSAGES, MESSAGES[-1:])
        ]
        lines.append(f'  "{name}": {json.dumps({"all": ids[0], "last": ids[1]})}')
    published = {
        path.name: gpt2.apply_chat_template(
            MESSAGES,
            chat_template=path.read_text().replace("strftime_now(", "'today' or ("),
            add_generation_prompt=True,
            tokenize=False,
        )
        for path in sorted(Path(os.environ["WEFT_TEST_DATA"]).glob("templates/*.jinja"))
    }
    lines.append(f'  "published": {json.dumps(published)}')
    Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
