"""The native tokenizer cases, through the browser's regular expressions and normalisation."""

import json
from typing import Any

from files import write_vocabulary
from harness import DATA, ROOT, SCRATCH, BrowserTest, native

PIPELINES = json.loads((ROOT / "tests/oracle/pipelines.json").read_bytes())


def llama_cpp_cases(vocabulary: str) -> list[tuple[str, list[int]]]:
    stem = DATA / f"tokenizer-cases/ggml-vocab-{vocabulary}.gguf"
    texts = stem.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = stem.with_suffix(".gguf.out").read_text().splitlines()
    return [(texts[i], [int(word) for word in line.split()]) for i, line in enumerate(lines)]


def byte_level(name: str) -> tuple[list[str], list[str]]:
    ids = json.loads((DATA / name / "vocab.json").read_bytes())
    lines = (DATA / name / "merges.txt").read_bytes().decode().split("\n")
    return sorted(ids, key=ids.get), [x for x in lines if x and not x.startswith("#version")]


class Tokenizers(BrowserTest):
    def setUp(self) -> None:
        self.worker = self.open_probe()

    def encode(self, url: str, texts: list[str], prompt: bool = False) -> Any:
        return self.worker.evaluate("(it) => probe.encode(...it)", [url, texts, prompt])

    def expect(self, url: str, cases: list[tuple[str, list[int]]], count: int) -> None:
        self.assertEqual(len(cases), count)
        found = self.encode(url, [text for text, _ in cases])
        for (text, ids), actual in zip(cases, found, strict=True):
            self.assertEqual(actual, ids, repr(text))

    def test_gpt2_and_llama2_pass_llama_cpps_cases(self) -> None:
        for name in ("gpt-2", "llama-spm"):
            self.expect(f"/data/tokenizer-cases/ggml-vocab-{name}.gguf", llama_cpp_cases(name), 46)

    def test_llama3_passes_llama_cpps_cases(self) -> None:
        write_vocabulary(SCRATCH / "llama3.gguf", "llama-bpe", *byte_level("llama3-tokenizer"))
        cases = [*llama_cpp_cases("llama-bpe"), ("I'M", [40, 28703])]
        self.expect("/scratch/llama3.gguf", cases, 47)

    def test_qwen2_passes_the_cases_within_the_tokens_that_it_shares_with_llama3(self) -> None:
        shared = 99000
        tokens, merges = byte_level("llama3-tokenizer")
        tokens = [x for x in tokens if not (len(x) > 1 and x.isascii() and x.isdigit())][:shared]
        known = set(tokens)
        merges = [x for x in merges if known.issuperset([*x.split(" "), x.replace(" ", "")])]
        write_vocabulary(SCRATCH / "qwen2.gguf", "qwen2", tokens, merges)
        cases = [case for case in llama_cpp_cases("qwen2") if max(case[1], default=0) < shared]
        self.expect("/scratch/qwen2.gguf", cases, 40)

    def test_the_other_patterns_split_as_the_native_ones(self) -> None:
        texts = [*PIPELINES["texts"], *(text for text, _ in llama_cpp_cases("gpt-2"))]
        text = "\ufeff".join([*texts, "it'ſ WE'LL camelCaseǅ a/\n\x85 $<=>^~| 1234567"])
        (SCRATCH / "text").write_bytes(text.encode("utf-8-sig"))  # Only the first mark is dropped.
        deepseek = ("deepseek-llm", "deepseek-coder", "deepseek-v3")
        for rule in ("smollm", "tekken", "default", "qwen2", "qwen35", "gpt-4o", *deepseek):
            path = SCRATCH / f"{rule}-rule.gguf"
            write_vocabulary(path, rule, *byte_level("gpt2-tokenizer"))
            expected = native("tokenize", "--model", path, "--file", SCRATCH / "text")["ids"]
            self.assertEqual(self.encode(f"/scratch/{path.name}", [text]), [expected], rule)

    def test_nfc_gives_hugging_faces_ids(self) -> None:
        answers = PIPELINES["never_nfc"]
        phi3 = json.loads((DATA / "hf-tokenizers/phi-3-mini/tokenizer.json").read_bytes())
        (SCRATCH / "nfc.json").write_text(json.dumps(phi3 | answers["changes"]))
        self.assertEqual(self.encode("/scratch/nfc.json", PIPELINES["texts"], True), answers["ids"])
