"""Writes gpt2.json: what transformers computes with the published GPT-2 124M.

WEFT_TEST_DATA=FOLDER python tests/oracle/gpt2.py
"""

import math
import os
from pathlib import Path
from typing import Any

from reference import logprobs, write_answers
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
PROMPT = "Alan Turing theorized that computers would one day become"
LOGIT_STEP = 1999
CONTEXT = 1024


def main() -> None:
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL)
    tokenizer: Any = AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
    greedy = model.generate(prompt, max_new_tokens=16, do_sample=False)[0, prompt.shape[1] :]
    wiki = (Path(os.environ["WEFT_TEST_DATA"]) / "text/wiki.test.raw").read_bytes().decode()
    window = logprobs(model, tokenizer(wiki[:8000]).input_ids[: CONTEXT + 1], CONTEXT, CONTEXT)
    answers = {
        "prompt": PROMPT,
        "prompt_ids": prompt[0].tolist(),
        "logit_step": LOGIT_STEP,
        "logits": model(prompt).logits.flatten()[::LOGIT_STEP].tolist(),
        "greedy_ids": greedy.tolist(),
        "greedy_text": tokenizer.decode(greedy),
        "first_window_perplexity": math.exp(-sum(window) / len(window)),
        "first_window_last_logprob": window[-1],
    }
    write_answers(Path(__file__), answers)


if __name__ == "__main__":
    main()
