"""Writes tests/fixtures/bert: a tiny embedder and a tiny reranker, and transformers' answers.

python tests/oracle/tiny_bert.py
"""

import json
import string
from pathlib import Path
from typing import Any

import torch
import transformers
from reference import write_answers

FIXTURES = Path(__file__).parents[1] / "fixtures/bert"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "loom", "weave", "北", *".,!?"]
WORDS += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
TEXTS = ["A loom weaves.", "", "Ünï 北京, LOOMS!", "the quick brown fox jumps over a lazy dog"]
QUERY = "What weaves?"


def write_model(name: str, kind: Any) -> tuple[Any, Any]:
    folder = FIXTURES / name
    config = transformers.BertConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=64,
        num_labels=1,
    )
    model = kind(config).eval()
    for parameter in model.parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(WORDS) + "\n")
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def vectors() -> Any:
    model, tokenizer = write_model("embedder", transformers.BertModel)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [{"type": f"sentence_transformers.models.{k}", "path": v} for k, v in paths.items()]
    (FIXTURES / "embedder/modules.json").write_text(json.dumps(modules))
    (FIXTURES / "embedder/1_Pooling").mkdir(exist_ok=True)
    (FIXTURES / "embedder/1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    states = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).last_hidden_state
    return torch.nn.functional.normalize(states[:, 0]).flatten().tolist()


def scores() -> Any:
    model, tokenizer = write_model("reranker", transformers.BertForSequenceClassification)
    pairs = tokenizer([QUERY] * len(TEXTS), TEXTS, padding=True, return_tensors="pt")
    return model(**pairs).logits[:, 0].sigmoid().tolist()


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        answers = {"texts": TEXTS, "query": QUERY, "vectors": vectors(), "scores": scores()}
    write_answers(Path(__file__), answers)
