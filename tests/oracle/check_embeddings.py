"""Compares `weft embed` with transformers, on published models and on a tiny Qwen3.

python tests/oracle/check_embeddings.py build/release/bin/weft
"""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import torch
import transformers

TEXTS = [
    "A loom weaves cloth.",
    "Ünïcödé façade — 北京 İstanbul, $3.50!",
    "a",
    "tab\tand\u200b 😀",
    "weft " * 70,
]
QUERY = "What weaves?"

program = ""


def weft(*arguments: object) -> Any:
    line = [program, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def hidden_states(name: str | Path) -> list[Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)
    return [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]


class Embeddings(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(torch.no_grad())

    def expect(self, name: str | Path, expected: Any, *flags: str) -> None:
        """From the folder, and from the GGUF file that Weft makes of it."""
        file = self.scratch / "model.gguf"
        weft("convert", name, "--out", file, "--type", "f32", "--overwrite")
        for model in (name, file):
            result = weft("embed", model, "--device", "cpu", *flags, "--text", *TEXTS)
            actual = torch.tensor(result.get("scores") or result["embeddings"])
            torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)

    def test_mean_pooling(self) -> None:
        for name in ("sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"):
            means = torch.stack([states.mean(0) for states in hidden_states(name)])
            self.expect(name, torch.nn.functional.normalize(means))

    def test_reranking(self) -> None:
        name = "cross-encoder/ms-marco-MiniLM-L6-v2"
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
        pairs = tokenizer([QUERY] * len(TEXTS), TEXTS, padding=True, return_tensors="pt")
        self.expect(name, model(**pairs).logits[:, 0], "--query", QUERY)

    def test_a_decoder_pools_its_last_token(self) -> None:
        """Laid out as Qwen3-Embedding is: no head, and an end token after each text."""
        folder = self.scratch / "qwen"
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            "openai-community/gpt2", add_eos_token=True
        )
        tokenizer.save_pretrained(folder)
        torch.manual_seed(0)
        config = transformers.Qwen3Config(
            vocab_size=len(tokenizer),
            hidden_size=32,
            intermediate_size=48,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            head_dim=16,
            initializer_range=0.2,
            tie_word_embeddings=True,
        )
        transformers.Qwen3Model(config).save_pretrained(folder)
        paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
        modules = [
            {"type": f"sentence_transformers.models.{kind}", "path": path}
            for kind, path in paths.items()
        ]
        (folder / "modules.json").write_text(json.dumps(modules))
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling/config.json").write_text('{"pooling_mode_lasttoken": true}')
        last = torch.stack([states[-1] for states in hidden_states(folder)])
        self.expect(folder, torch.nn.functional.normalize(last))


if __name__ == "__main__":
    program = sys.argv.pop(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    unittest.main(warnings="ignore")
