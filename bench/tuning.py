"""Times DPO by LoRA, and `weft eval`, on random weights in the shape of Llama-3.2-1B.

    python3 bench/tuning.py --weft weft/bin/weft

The peer is TRL's loss in plain PyTorch: PEFT's LoRA over bf16 weights, fused AdamW, batches padded
to their longest, and a reference pass with the adapter switched off. Weft's time for a pair is the
difference of two whole runs, so it includes its own reference pass. Memory is the most that
nvidia-smi shows.
"""

import argparse
import contextlib
import json
import math
import random
import string
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import random_tokenizer
from presets import LLAMA_1B, LORA_RANK

BATCH = 8
SHORT_RUN, LONG_RUN = 50, 200
RATE, BETA = 5e-5, 0.1
QUESTIONS, REPLY_TOKENS = 1000, 16


def words(tokens: int, letters: str = string.ascii_letters) -> str:
    """Each word and each space is about one token."""
    return " ".join("".join(random.choices(letters, k=2)) for _ in range(tokens // 2))


def write_lines(records: list[dict[str, str]], path: Path) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def preference() -> dict[str, str]:
    """Small letters are preferred, which both programs must learn."""
    return {
        "prompt": words(random.randint(128, 256)) + "\n",
        "chosen": words(random.randint(64, 250), string.ascii_lowercase),
        "rejected": words(random.randint(64, 250), string.ascii_uppercase),
    }


def used_gib() -> float:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query).split()[0]) / 1024


@contextlib.contextmanager
def watching_memory() -> Iterator[list[float]]:
    readings: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            readings.append(used_gib())

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield readings
    finally:
        done.set()
        thread.join()


def report(name: str, seconds: float, steps: int, gib: float, losses: list[float]) -> None:
    assert abs(losses[0] - math.log(2)) < 0.05 and losses[-1] < 0.2, f"{name}: {losses}"
    print(f"DPO, {name}: {steps * BATCH / seconds:.1f} pairs/s in {gib:.1f} GiB")


def time_weft(weft: list[str], model: Path, pairs: Path, flags: str) -> None:
    def run(steps: int) -> float:
        recipe = f"--lora {LORA_RANK} --batch {BATCH} --steps {steps} --lr {RATE} --warmup 0"
        recipe += (
            f" --lora-tokens none --val-fraction 0 --sample-every 0 --overwrite --json {flags}"
        )
        places = ["--model", str(model), "--data", str(pairs), "--out", str(pairs.parent / "run")]
        start = time.monotonic()
        subprocess.run(
            [weft[0], "train", *weft[1:], *places, *recipe.split()], check=True, capture_output=True
        )
        return time.monotonic() - start

    run(LONG_RUN)  # It fills the caches of shaders and tuning, and warms the GPU up.
    with watching_memory() as readings:
        seconds = run(LONG_RUN) - run(SHORT_RUN)
    lines = (pairs.parent / "run/metrics.jsonl").read_text().splitlines()
    losses = [json.loads(line)["loss"] for line in lines]
    report(f"Weft {flags}".strip(), seconds, LONG_RUN - SHORT_RUN, max(readings), losses)


def torch_batch(tokenizer: Any, pairs: list[dict[str, str]]) -> tuple[Any, Any]:
    """The ids, chosen before rejected, and which of them are replies."""
    rows, masks = [], []
    for side in ("chosen", "rejected"):
        for pair in pairs:
            prompt = tokenizer(pair["prompt"]).input_ids
            reply = [*tokenizer(pair[side]).input_ids, tokenizer.eos_token_id]
            rows.append(torch.tensor(prompt + reply))
            masks.append(torch.tensor([False] * len(prompt) + [True] * len(reply)))
    pad = torch.nn.utils.rnn.pad_sequence
    return pad(rows, batch_first=True).cuda(), pad(masks, batch_first=True).cuda()


def torch_margins(model: Any, ids: Any, mask: Any) -> Any:
    """As TRL saves memory, it takes the softmax of one sequence at a time."""
    logits = model(ids[:, :-1], use_cache=False).logits
    picked = [
        row.log_softmax(-1).gather(-1, targets[:, None])[:, 0]
        for row, targets in zip(logits, ids[:, 1:], strict=True)
    ]
    chosen, rejected = (torch.stack(picked).float() * mask[:, 1:]).sum(1).chunk(2)
    return chosen - rejected


def time_torch(folder: Path, pairs: list[dict[str, str]], recomputes: bool) -> None:
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    base: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16).cuda()
    if recomputes:
        base.gradient_checkpointing_enable({"use_reentrant": False})
    config = LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
    model: Any = get_peft_model(base, config).train()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, RATE, weight_decay=0, fused=True)
    batches = [torch_batch(tokenizer, pairs[i * BATCH : (i + 1) * BATCH]) for i in range(SHORT_RUN)]
    losses, ends = [], []
    for ids, mask in batches:
        with torch.autocast("cuda", torch.bfloat16):
            with torch.no_grad(), model.disable_adapter():
                reference = torch_margins(model, ids, mask)
            rewards = BETA * (torch_margins(model, ids, mask) - reference)
        loss = -torch.nn.functional.logsigmoid(rewards).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        ends.append(time.monotonic())
    warm = next(step for step, end in enumerate(ends) if end > ends[0] + 3)
    name = f"PyTorch{' with recomputation' * recomputes}"
    name += f" ({torch.cuda.max_memory_allocated() / 2**30:.1f} GiB of tensors)"
    report(name, ends[-1] - ends[warm], len(ends) - 1 - warm, used_gib(), losses)


def time_eval(weft: list[str], model: Path, folder: Path) -> None:
    """Random weights never end a reply, so each has all its tokens."""
    records = [
        {"prompt": words(random.randint(30, 60)), "completion": "a"} for _ in range(QUESTIONS)
    ]
    places = ["--model", str(model), "--data", str(write_lines(records, folder / "asked.jsonl"))]

    def run(*flags: str) -> tuple[float, list[str]]:
        out = folder / "replies.jsonl"
        more = ["--max-tokens", str(REPLY_TOKENS), "--out", str(out), "--json", *flags]
        result = json.loads(
            subprocess.check_output(
                [weft[0], "eval", *weft[1:], *places, *more], stderr=subprocess.DEVNULL
            )
        )
        return result["seconds_generating"], [json.loads(line)["reply"] for line in out.open()]

    for name, flags in (("one at a time", ["--batch", "1"]), ("in batches", [])):
        run(*flags)
        seconds, replies = run(*flags)
        if flags:
            alone = replies
        # Among random logits, rounding often decides a later token.
        same = sum(a[:2] == b[:2] for a, b in zip(alone, replies, strict=True)) / QUESTIONS
        assert same > 0.8, f"only {same:.0%} of the replies begin alike"
        print(f"eval, {model.name}, {name}: {seconds:.2f} s; {same:.0%} begin alike")


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--weft", default="build/release/bin/weft")
    parser.add_argument("--device", default="vulkan", help="Weft's")
    parser.add_argument("--only", nargs="+", default=["eval", "weft", "torch"])
    arguments = parser.parse_args()
    weft = [arguments.weft, "--device", arguments.device]
    random.seed(0)
    pairs = [preference() for _ in range(LONG_RUN * BATCH)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = folder / "bf16"
        convert = [arguments.weft, "convert", "--preset", LLAMA_1B.name, "--type", "bf16"]
        subprocess.run([*convert, "--out", str(model)], check=True)
        random_tokenizer.write(LLAMA_1B.vocabulary, model)
        if "eval" in arguments.only:
            time_eval(weft, model, folder)
        if "weft" in arguments.only:
            for flags in ("", "--recompute"):
                time_weft(weft, model, write_lines(pairs, folder / "pairs.jsonl"), flags)
        if "torch" in arguments.only:
            for recomputes in (True, False):
                time_torch(model, pairs, recomputes)
                torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
