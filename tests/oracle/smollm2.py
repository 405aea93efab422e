"""Writes smollm2.json: transformers' greedy reply from SmolLM2-135M-Instruct, in f32.

python tests/oracle/smollm2.py
"""

from pathlib import Path
from typing import Any

import torch
from reference import write_answers
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"

if __name__ == "__main__":
    tokenizer: Any = AutoTokenizer.from_pretrained(NAME)
    model: Any = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    ids = model.generate(torch.tensor([prompt]), max_new_tokens=24, do_sample=False)
    reply = ids[0, len(prompt) :].tolist()
    write_answers(
        Path(__file__), {"prompt_ids": prompt, "reply_ids": reply, "reply": tokenizer.decode(reply)}
    )
