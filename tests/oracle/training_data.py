"""Writes training_data.json: transformers' masks for replies, and the merges of `tokenizers`.

A template's `generation` tags tell transformers which tokens to learn. Weft gets the template
without them, since hardly any real one has them.
"""

import json
import re
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

END = "<|endoftext|>"
TEXT = (
    "The weaver's shuttle crosses the warp, and the weft follows the shuttle.\n\n"
    "  She's woven 1,000 threads; they'll weave 100,000 more... aaaaa aaaa ababab\n"
    "Été tissé, tissée, tissés. 織物を織る、織機で織る。😀😀😀\t\tthe end  \n"
)
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What is a weft?"},
    {"role": "assistant", "content": " The thread that crosses. "},
    {"role": "user", "content": "The thread that crosses."},
    {"role": "assistant", "content": "and the warp 😀"},
]
REPLY = "{% if m.role == 'assistant' %}"
TEMPLATES = {
    "headers": (
        "{% for m in messages %}{{ '[' + m.role + ']\\n' }}" + REPLY + "{% generation %}"
        "{{ m.content + eos_token }}{% endgeneration %}{% else %}{{ m.content + eos_token }}"
        "{% endif %}{{ '\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}{{ '[assistant]\\n' }}{% endif %}"
    ),
    "no_opening": (
        "{% for m in messages %}" + REPLY + "{% generation %}"
        "{{ ' ' + m.content.strip() + ' ' + eos_token }}{% endgeneration %}"
        "{% else %}{{ '<q>' + m.content + '</q>' }}{% endif %}{% endfor %}"
    ),
}


def train(size: int) -> Any:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([TEXT], trainer)
    return tokenizer


def main() -> None:
    bpe = train(340)
    answers: dict[str, Any] = {
        "text": TEXT,
        "merges": [" ".join(pair) for pair in json.loads(bpe.to_str())["model"]["merges"]],
        "ids": bpe.encode(TEXT).ids,
        "messages": MESSAGES,
    }
    of_bytes: Any = PreTrainedTokenizerFast(tokenizer_object=train(256), eos_token=END)
    answers["templates"] = {}
    for name, source in TEMPLATES.items():
        result = of_bytes.apply_chat_template(
            MESSAGES, chat_template=source, return_assistant_tokens_mask=True
        )
        mask = "".join(map(str, result["assistant_masks"])).rstrip("0")
        answers["templates"][name] = {
            "source": re.sub(r"{% (end)?generation %}", "", source),
            "ids": result["input_ids"][: len(mask)],
            "mask": mask,
        }
    lines = [f'  "{key}": {json.dumps(value)}' for key, value in answers.items()]
    Path(__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
