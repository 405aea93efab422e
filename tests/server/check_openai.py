"""Starts `weft serve` on loopback, and uses each route through OpenAI's own Python client.

python tests/server/check_openai.py build/release/bin/weft
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import openai

KEY = "sesame"
PROMPT = "def test_"
MESSAGES: Any = [{"role": "user", "content": PROMPT}]
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"
RECIPE = "--preset char-small --layers 1 --width 32 --context 512 --batch 2 --steps 30 --lr 0.01"

program = ""
scratch = Path()


def run_weft(command: str, *arguments: str) -> Any:
    line = [program, command, *arguments, "--device", "cpu", "--threads", "1", "--json"]
    return json.loads(subprocess.run(line, check=True, capture_output=True).stdout)


def with_model(command: str, *arguments: str) -> Any:
    return run_weft(command, "--model", str(scratch / "loom"), *arguments)


def greedy_text(tokens: int) -> str:
    flags = ["--prompt", PROMPT, "--temperature", "0", "--max-tokens", str(tokens)]
    return str(with_model("generate", *flags)["text"])


class Server:
    def __init__(self) -> None:
        flags = ["--model", str(scratch / "loom"), "--template", str(scratch / "template")]
        self.process = subprocess.Popen(
            [program, "serve", *flags, "--port", "0", "--device", "cpu", "--threads", "1"],
            env={**os.environ, "WEFT_API_KEY": KEY},
            stderr=subprocess.PIPE,
            text=True,
        )
        assert self.process.stderr is not None
        line = self.process.stderr.readline()
        assert line.startswith("Serving loom at http://127.0.0.1:"), line
        self.client = openai.OpenAI(
            base_url=line.split()[-1],
            api_key=KEY,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=True,
        )

    def stop(self) -> None:
        self.client.close()
        self.process.terminate()
        self.process.communicate()


class Routes(unittest.TestCase):
    client: openai.OpenAI
    expected: str

    @classmethod
    def setUpClass(cls) -> None:
        server = Server()
        cls.addClassCleanup(server.stop)
        cls.client = server.client
        cls.expected = greedy_text(12)

    def chat(self, **fields: Any) -> Any:
        create = self.client.chat.completions.create
        return create(model="any", messages=MESSAGES, temperature=0, max_tokens=12, **fields)

    def complete(self, **fields: Any) -> Any:
        create = self.client.completions.create
        return create(model="any", prompt=PROMPT, temperature=0, max_tokens=12, **fields)

    def test_models_and_health(self) -> None:
        self.assertEqual([model.id for model in self.client.models.list()], ["loom"])
        self.assertEqual(self.client.models.retrieve("any").id, "loom")
        health: Any = self.client.get(str(self.client.base_url.join("/health")), cast_to=object)
        self.assertEqual(health["status"], "ok")

    def test_chat(self) -> None:
        reply = self.chat(logprobs=True, top_logprobs=3)
        choice = reply.choices[0]
        self.assertEqual((choice.message.content, choice.finish_reason), (self.expected, "length"))
        self.assertEqual((reply.usage.prompt_tokens, reply.usage.completion_tokens), (9, 12))
        tokens = choice.logprobs.content
        self.assertEqual(b"".join(bytes(token.bytes) for token in tokens).decode(), self.expected)
        for token in tokens:
            self.assertEqual(len(token.top_logprobs), 3)
            self.assertEqual(token.top_logprobs[0].logprob, token.logprob)

    def test_chat_streamed(self) -> None:
        *chunks, last = self.chat(stream=True, stream_options={"include_usage": True})
        self.assertEqual("".join(c.choices[0].delta.content or "" for c in chunks), self.expected)
        self.assertEqual(chunks[0].choices[0].delta.role, "assistant")
        self.assertEqual(chunks[-1].choices[0].finish_reason, "length")
        self.assertEqual((last.choices, last.usage.total_tokens), ([], 21))

    def test_chat_streamed_with_several_choices(self) -> None:
        with self.client.chat.completions.stream(
            model="any", messages=MESSAGES, n=2, seed=1, stop=["e", " "], max_tokens=99
        ) as stream:
            reply = stream.get_final_completion()
        self.assertEqual([choice.finish_reason for choice in reply.choices], ["stop", "stop"])

    def test_completion_with_echo(self) -> None:
        # The client's types do not admit the null that OpenAI itself gives a prompt's first token.
        lenient = self.client.copy(_extra_kwargs={"_strict_response_validation": False})
        choice: Any = lenient.completions.create(
            model="any", prompt=PROMPT, temperature=0, max_tokens=12, echo=True, logprobs=2
        ).choices[0]
        self.assertEqual(choice.text, PROMPT + self.expected)
        self.assertEqual(choice.logprobs.tokens, list(choice.text))
        self.assertEqual(choice.logprobs.text_offset, list(range(21)))
        first, *others = choice.logprobs.token_logprobs
        self.assertIsNone(first)
        scores = with_model("score", "--text", choice.text)["logprobs"]
        for actual, expected in zip(others, scores, strict=True):
            self.assertAlmostEqual(actual, expected, delta=1e-4)

    def test_completion(self) -> None:
        self.assertEqual(self.complete(logprobs=1).choices[0].text, self.expected)

    def test_completion_streamed(self) -> None:
        # Nor do they admit the null finish_reason of a completion's chunks.
        lenient = self.client.copy(_extra_kwargs={"_strict_response_validation": False})
        chunks = lenient.completions.create(
            model="any", prompt=PROMPT, temperature=0, max_tokens=12, stream=True
        )
        self.assertEqual("".join(chunk.choices[0].text for chunk in chunks), self.expected)

    def test_errors(self) -> None:
        with self.assertRaises(openai.BadRequestError) as caught:
            self.chat(response_format={"type": "yaml"})
        self.assertEqual(caught.exception.param, "response_format.type")
        with self.assertRaises(openai.AuthenticationError):
            self.client.with_options(api_key="wrong").models.list()


class Stopping(unittest.TestCase):
    def test_sigterm_finishes_the_replies_under_way(self) -> None:
        server = Server()
        self.addCleanup(server.stop)
        # Most of these choices are still waiting when the first token arrives.
        chunks = server.client.chat.completions.create(
            model="any", messages=MESSAGES, n=16, max_tokens=200, stream=True
        )
        next(chunks)
        server.process.send_signal(signal.SIGTERM)
        self.assertEqual(sum(c.choices[0].finish_reason is not None for c in chunks), 16)
        self.assertEqual(server.process.wait(60), 0)


if __name__ == "__main__":
    program = sys.argv.pop(1)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "template").write_text(TEMPLATE)
        run_weft("train", "--data", __file__, "--out", str(scratch / "loom"), *RECIPE.split())
        unittest.main(warnings="ignore")
