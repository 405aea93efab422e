"""Writes preferences.json: TRL's figures for ten steps of DPO on a tiny Llama.

pip install trl && python tests/oracle/preferences.py
"""

import tempfile
from pathlib import Path
from typing import Any

import tiny_llama
import torch
from datasets import Dataset
from peft import LoraConfig
from reference import write_answers
from tiny_gpt2 import formula
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from trl import DPOConfig, DPOTrainer

ALPHABET = " .:?abcdefghijklmnopqrstuvwxyz"
END = "<|endoftext|>"
PAIRS = [
    {"prompt": "a loom?", "chosen": " it weaves.", "rejected": " no."},
    {"prompt": "the warp:", "chosen": " taut", "rejected": " it goes over and under"},
    {"prompt": "what is a weft?", "chosen": " a thread.", "rejected": " a threat."},
    {"prompt": "why?", "chosen": " to make cloth for the winter.", "rejected": " because"},
    {"prompt": "jute:", "chosen": " rough", "rejected": " soft"},
]
FIGURES = {
    "loss": "loss",
    "reward_margin": "rewards/margins",
    "reward_accuracy": "rewards/accuracies",
}
RATE = 2e-3
BETA = 0.2


def character_tokenizer() -> Any:
    inner = Tokenizer(models.WordLevel({token: i for i, token in enumerate([*ALPHABET, END])}))
    inner.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    return PreTrainedTokenizerFast(tokenizer_object=inner, eos_token=END, pad_token=END)


def ten_steps(lora: LoraConfig | None) -> dict[str, list[float]]:
    def build() -> Any:
        return tiny_llama.build(tiny_llama.SIZES | tiny_llama.MODELS["llama2"])

    with tempfile.TemporaryDirectory() as folder:
        config = DPOConfig(
            folder,
            beta=BETA,
            max_steps=10,
            per_device_train_batch_size=len(PAIRS),
            learning_rate=RATE,
            lr_scheduler_type="constant",
            logging_steps=1,
            bf16=False,
            use_cpu=True,
            save_strategy="no",
        )
        trainer = DPOTrainer(
            build(),
            ref_model=None if lora else build(),
            args=config,
            train_dataset=Dataset.from_list(PAIRS),
            processing_class=character_tokenizer(),
            peft_config=lora,
        )
        with torch.no_grad():
            for name, parameter in trainer.model.named_parameters():
                if "lora_A" in name:
                    own = name.removeprefix("base_model.model.").replace(".default", "")
                    parameter.copy_(formula(own, parameter.numel()).view_as(parameter))
        trainer.train()
    steps = trainer.state.log_history[:10]
    return {ours: [step[theirs] for step in steps] for ours, theirs in FIGURES.items()}


if __name__ == "__main__":
    targets = ["q_proj", "v_proj", "down_proj"]
    adapter = LoraConfig(r=2, lora_alpha=4, target_modules=targets, task_type="CAUSAL_LM")
    setting = {"alphabet": ALPHABET, "pairs": PAIRS, "lr": RATE, "beta": BETA, "targets": targets}
    write_answers(Path(__file__), setting | {"full": ten_steps(None), "lora": ten_steps(adapter)})
