"""Moves a model of each family between Weft, transformers, PEFT and llama.cpp.

python tests/oracle/check_families.py build/release/bin/weft PATH/TO/llama-perplexity [NAME...]
"""

import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from check_trained import CORPUS, run_weft
from peft import PeftModel
from reference import logprobs
from safetensors.torch import load_file, save_file
from tiny_families import MODELS, build
from tokenizers import Tokenizer, decoders, models, normalizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedTokenizerFast,
)
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

WEFT, LLAMA_PERPLEXITY = sys.argv[1:3]
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
TEXT = "the loom stands by the window, and the weaver throws the shuttle from hand to hand. " * 2
CONTEXT = 64
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
# The models that are published beside a vision tower, and the configs of those.
WRAPPERS: dict[str, dict[str, Any]] = {
    "qwen3_5": {"model_type": "qwen3_5", "vision_config": TOWER | {"depth": 1, "num_heads": 2}},
    "qwen3_5_moe": {
        "model_type": "qwen3_5_moe",
        "vision_config": TOWER | {"depth": 1, "num_heads": 2},
    },
    "gemma3": {"model_type": "gemma3", "vision_config": TOWER | {"num_attention_heads": 2}},
    "gemma4_e": {"model_type": "gemma4", "vision_config": TOWER},
    "gemma4_moe": {"model_type": "gemma4", "vision_config": TOWER},
    "ministral3": {"model_type": "mistral3", "vision_config": TOWER | {"num_attention_heads": 2}},
}
# llama.cpp rounds a context up to 256 before it chooses LongRoPE's factors, and always truncates
# YaRN's ramp.
FOR_LLAMA_CPP: dict[str, dict[str, Any]] = {
    "phi3": {"num_attention_heads": 8, "original_max_position_embeddings": 256},
    "gpt_oss": {"rope_parameters": MODELS["gpt_oss"]["rope_parameters"] | {"truncate": True}},
}

# What was compared, how far apart the two are, and how far they may be.
Comparison = tuple[str, float, float]


def make_tokenizer() -> Any:
    """Bytes, and a chat template."""
    tokens = ["<unk>", "<s>", "</s>", "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary = {token: place for place, token in enumerate(tokens)}
    inner = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True))
    inner.normalizer = normalizers.Replace(" ", "▁")
    inner.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    tokenizer: Any = PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>")
    tokenizer.chat_template = "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
    return tokenizer


TOKENIZER = make_tokenizer()
IDS = TOKENIZER(TEXT).input_ids[:CONTEXT]


def make_model(name: str) -> Any:
    """Its rows are whole blocks of Q8_0, and its heads have sizes that llama.cpp runs."""
    sizes = {"vocab_size": len(TOKENIZER), "hidden_size": 64, "intermediate_size": 64}
    wider = {
        "moe_intermediate_size": 32,
        "shared_expert_intermediate_size": 32,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
        "vocab_size_per_layer_input": len(TOKENIZER),
    }
    sizes |= {key: size for key, size in wider.items() if key in MODELS[name]}
    return build(name, **(sizes | FOR_LLAMA_CPP.get(name, {})))


def load(folder: Path | str) -> Any:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def save(model: Any, folder: Path) -> Path:
    model.save_pretrained(folder)
    TOKENIZER.save_pretrained(folder)
    return folder


def convert(source: Path | str, out: Path, kind: str) -> Path:
    command = [WEFT, "convert", "--model", str(source), "--type", kind, "--out", str(out)]
    subprocess.run(command, check=True, capture_output=True)
    return out


def python_scores(model: Any) -> list[float]:
    return logprobs(model.eval(), IDS, CONTEXT, CONTEXT)


def weft_scores(model: Path) -> list[float]:
    flags = ["--ids", ",".join(map(str, IDS)), "--type", "f32", "--context", str(CONTEXT)]
    scores: list[float] = run_weft(WEFT, "score", "--model", str(model), *flags)["logprobs"]
    return scores


def distance(first: list[float], second: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(first, second, strict=True))


def llama_cpp_loss(file: Path, *more: str) -> float:
    """It scores the second half of a context."""
    flags = f"-c {CONTEXT} --chunks 1 -fa off -ctk f32 -ctv f32".split()
    command = [LLAMA_PERPLEXITY, "-m", str(file), "-p", TEXT, *flags, *more]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if found := re.search(r"PPL = ([0-9.]+)", result.stderr + result.stdout):
        return math.log(float(found[1]))
    print(result.stderr[-600:])
    return math.inf


def with_vision_tower(name: str, text_model: Any, folder: Path) -> Comparison:
    settings = text_model.config.to_dict() | {"pad_token_id": 0}
    config = AutoConfig.for_model(**WRAPPERS[name], text_config=settings)
    config.tie_word_embeddings = text_model.config.tie_word_embeddings
    auto: Any = AutoModelForImageTextToText
    whole = auto.from_config(config)
    whole.model.language_model.load_state_dict(text_model.model.state_dict())
    whole.lm_head.load_state_dict(text_model.lm_head.state_dict())
    actual = weft_scores(save(whole, folder))
    return "beside a vision tower", distance(actual, python_scores(whole)), 1e-4


def in_mxfp4(model: Any, folder: Path) -> Comparison:
    """Random blocks, stored as OpenAI publishes gpt-oss."""
    weights = load_file(save(model, folder) / "model.safetensors")
    for name, weight in model.state_dict().items():
        if weight.dim() == 3:
            shape = (weight.shape[0], weight.shape[2], weight.shape[1] // 32)
            blocks = torch.randint(256, (*shape, 16), dtype=torch.uint8)
            scales = torch.randint(121, 125, shape, dtype=torch.uint8)
            weight.copy_(convert_moe_packed_tensors(blocks, scales, dtype=torch.float32))
            del weights[name]
            weights |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
    save_file(weights, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "mxfp4"}
    (folder / "config.json").write_text(json.dumps(config))
    file = convert(folder, folder.with_suffix(".gguf"), "mxfp4")
    assert any(t["type"] == "MXFP4" for t in run_inspect(file)["tensors"])
    return "in MXFP4", distance(weft_scores(folder), python_scores(model)), 1e-4


def run_inspect(model: Path) -> Any:
    return json.loads(subprocess.check_output([WEFT, "inspect", "--model", str(model), "--json"]))


def tiny_comparisons(name: str, folder: Path) -> Iterator[Comparison]:
    model = make_model(name)
    expected = python_scores(model)
    original = save(model, folder / "original")
    file = convert(original, folder / "f32.gguf", "f32")
    loss = -statistics.mean(expected[CONTEXT // 2 :])
    yield "our GGUF, in llama.cpp", abs(llama_cpp_loss(file) - loss), 5e-3
    back = convert(file, folder / "back", "f32")
    yield "our folder, in transformers", distance(python_scores(load(back)), expected), 1e-4

    quantised = convert(original, folder / "q8.gguf", "q8_0")
    decoded = convert(quantised, folder / "decoded", "f32")
    adapter = folder / "adapter"
    recipe = f"--steps 10 --warmup 1 --lr 0.01 --batch 2 --context 32 --data {CORPUS}".split()
    recipe += "--val-fraction 0 --sample-every 0".split()
    run_weft(
        WEFT, "train", "--model", str(quantised), "--lora", "4", *recipe, "--out", str(adapter)
    )
    tuned = python_scores(PeftModel.from_pretrained(load(decoded), adapter))
    assert distance(tuned, expected) > 0.5, "the adapter changes too little to be checked"
    yield "our LoRA over Q8_0, in PEFT", distance(weft_scores(adapter), tuned), 1e-3
    flags = ["--ids", ",".join(map(str, IDS)), "--context", str(CONTEXT)]
    packed = run_weft(WEFT, "score", "--model", str(adapter), *flags)["loss"]
    yield "  with the base in blocks", abs(packed + statistics.mean(tuned)), 1e-2
    alone = folder / "adapter.gguf"
    command = [WEFT, "convert", "--model", str(adapter), "--adapter-only", "--out", str(alone)]
    subprocess.run(command, check=True, capture_output=True)
    loss = llama_cpp_loss(convert(quantised, folder / "decoded.gguf", "f32"), "--lora", str(alone))
    yield "  as a GGUF, in llama.cpp", abs(loss + statistics.mean(tuned[CONTEXT // 2 :])), 5e-3

    trained = folder / "trained"
    run_weft(WEFT, "train", "--model", str(original), *recipe, "--out", str(trained))
    actual = weft_scores(trained)
    yield "our fine-tune, in transformers", distance(actual, python_scores(load(trained))), 1e-3
    chat = ["chat", "--model", str(quantised), "--prompt", "the", "--max-tokens", "4"]
    assert run_weft(WEFT, *chat)["finish_reason"] in {"stop", "length"}

    if name in WRAPPERS:
        yield with_vision_tower(name, model, folder / "wrapped")
    if name == "gpt_oss":
        yield in_mxfp4(model, folder / "mxfp4")


def granite_comparisons(folder: Path) -> Iterator[Comparison]:
    """On real weights, which are a download of 2.7 GB."""
    tokenizer: Any = AutoTokenizer.from_pretrained(GRANITE)
    prompt = "A loom is"
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    expected = load(GRANITE).generate(ids, max_new_tokens=32, do_sample=False)[0, ids.shape[1] :]
    flags = ["--prompt", prompt, "--temperature", "0", "--max-tokens", "32", "--type", "f32"]
    actual = run_weft(WEFT, "generate", "--model", GRANITE, *flags)["ids"]
    yield "greedy tokens that differ", sum(a != b for a, b in zip(actual, expected, strict=True)), 0

    quantised = convert(GRANITE, folder / "granite.gguf", "q4_k_m")
    text = (Path(__file__).parents[2] / "docs/training.md").read_text()
    (folder / "train.txt").write_text(text[:-2000])
    recipe = "--lora 8 --steps 12 --warmup 2 --lr 0.0005 --batch 1 --context 256 --val-fraction 0"
    places = ["--data", str(folder / "train.txt"), "--out", str(folder / "adapter")]
    run_weft(
        WEFT, "train", "--model", str(quantised), *recipe.split(), "--sample-every", "0", *places
    )
    before, after = (
        run_weft(WEFT, "score", "--model", str(model), "--text", text[-2000:])["loss"]
        for model in (quantised, folder / "adapter")
    )
    yield f"held-out loss after a LoRA, from {before:.3f}", after, before - 0.01


def main() -> None:
    failures = 0
    for name in sys.argv[3:] or [*MODELS, "real"]:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            found = (
                granite_comparisons(folder) if name == "real" else tiny_comparisons(name, folder)
            )
            for what, value, most in found:
                print(f"{name}: {what}: {value:.4g}", "" if value <= most else "FAILS", flush=True)
                failures += not value <= most
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
