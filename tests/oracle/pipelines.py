"""Writes pipelines.json: what Hugging Face's `tokenizers` makes of some texts.

The tokenizers are SmolLM2's, Phi-3's, and Phi-3's with parts of its tokenizer.json replaced.

WEFT_TEST_DATA=FOLDER python tests/oracle/pipelines.py
"""

import json
import os
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from reference import write_answers
from tokenizers import Tokenizer

MARK = "\u2581"
TEXTS = [
    "",
    " Hello  world ",
    "I'M 12345\t\u00bd\u0663!\r\n\n\u00a0\u180e x",
    "a" + " " * 19 + "b",
    "\U0001f999\U0001f999 \ua66e\u2581",
    "e\u0301 \u1100\u1161\u11a8 \u212b a\u0301\u0323 \u0958",
    "<s>a <s> b</s> \n c \u3000<unk>d",
    "<|user|>\n Hi<|end|>\n<|im_start|>x <|im_end|>",
]


def metaspace(scheme: str, split: bool = False) -> dict[str, Any]:
    stage = {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": split}
    return {"normalizer": None, "pre_tokenizer": stage}


def added(id_: int, text: str, *flags: str) -> dict[str, Any]:
    names = ("single_word", "lstrip", "rstrip", "normalized", "special")
    return {"id": id_, "content": text} | {name: name in flags for name in names}


SINGLE = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
CHANGES: dict[str, dict[str, Any]] = {
    "phi3": {},
    "llama2": {
        "added_tokens": [
            added(0, "<unk>", "special", "lstrip"),
            added(1, "<s>", "special", "normalized"),
            added(2, "</s>", "special", "normalized"),
        ],
        "post_processor": {
            "type": "TemplateProcessing",
            "single": SINGLE,
            "pair": [*SINGLE, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}},
        },
    },
    "first": metaspace("first"),
    "always_split": metaspace("always", split=True),
    "never_nfc": metaspace("never") | {"normalizer": {"type": "NFC"}},
    "fused_unknown": {"model": {"byte_fallback": False}},
    "unknown": {"model": {"byte_fallback": False, "fuse_unk": False}},
}


def answers_of(file: dict[str, Any]) -> dict[str, Any]:
    tokenizer = Tokenizer.from_str(json.dumps(file))
    ids = [tokenizer.encode(text).ids for text in TEXTS]
    return {"ids": ids, "decoded": tokenizer.decode(ids[1], skip_special_tokens=False)}


def main() -> None:
    path = Path(os.environ["WEFT_TEST_DATA"]) / "hf-tokenizers/phi-3-mini/tokenizer.json"
    phi3 = json.loads(path.read_bytes())
    path = Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json"))
    answers = {"texts": TEXTS, "smollm2": answers_of(json.loads(path.read_bytes()))}
    for name, changes in CHANGES.items():
        file = phi3 | changes | {"model": phi3["model"] | changes.get("model", {})}
        answers[name] = {"changes": changes} | answers_of(file)
    write_answers(Path(__file__), answers)


if __name__ == "__main__":
    main()
