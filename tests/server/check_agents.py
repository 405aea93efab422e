"""Uses `weft serve` on loopback, through the clients of OpenAI, Anthropic and LangChain.

python tests/server/check_agents.py build/release/bin/weft
"""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any, Literal
from urllib.parse import urlsplit

import anthropic
import openai
import pydantic
from jsonschema import Draft202012Validator
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

KEY = "sesame"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SCHEMAS = json.loads((Path(__file__).parents[1] / "oracle/schemas.json").read_text())

QUESTION: Any = {"role": "user", "content": "What is the weather in Paris?"}
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Oslo"]}}, "required": ["city"]}
FUNCTION: Any = {"name": "weather", "description": "Tells a city's weather.", "parameters": CITY}
TOOLS: Any = [{"type": "function", "function": FUNCTION}]
RESULT = "It is 23 degrees in Paris."
DOCUMENTS = ["Rain falls from clouds.", "A loom weaves cloth.", "Bread is baked in an oven."]
TEMPLATE = """{% for m in messages %}{{ m.content.split("</think>")[-1] }}{% endfor %}
{%- if add_generation_prompt and enable_thinking %}<think>{% endif %}"""

program = ""


class Place(pydantic.BaseModel, extra="forbid"):
    city: Literal["Paris", "Oslo"]
    degrees: int = pydantic.Field(ge=-40, le=50)


@contextlib.contextmanager
def serving(*flags: str) -> Iterator[tuple[int, int]]:
    """Yields the port and the process's id."""
    line = [program, "serve", *flags, "--port", "0", "--device", "cpu", "--json"]
    environment = {**os.environ, "WEFT_API_KEY": KEY}
    with subprocess.Popen(
        line, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            assert process.stdout is not None
            yield urlsplit(json.loads(process.stdout.readline())["url"]).port, process.pid
        finally:
            process.terminate()


def post(port: int, path: str, body: Any, waits: bool = True) -> Any:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", path, json.dumps(body), {"x-api-key": KEY})
        if not waits:
            return connection.sock.recv(300)
        response = connection.getresponse()
        text = response.read()
        assert response.status == 200, text
        return text if body.get("stream") else json.loads(text)


class Clients(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        flags = ["--embedding-model", EMBEDDER, "--rerank-model", RERANKER, "--context", "1024"]
        cls.port, _ = cls.enterClassContext(serving(CHAT_MODEL, *flags))
        root = f"http://127.0.0.1:{cls.port}"
        strict: Any = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}
        cls.openai = openai.OpenAI(base_url=root + "/v1", **strict)
        cls.anthropic = anthropic.Anthropic(base_url=root, **strict)
        cls.address: Any = {"base_url": root + "/v1", "api_key": KEY, "model": "any"}

    def test_chat_completions(self) -> None:
        chat = self.openai.chat.completions
        common: Any = {"model": "any", "temperature": 0, "max_tokens": 40}
        asked: Any = {
            "messages": [QUESTION],
            "tools": TOOLS,
            "tool_choice": "required",
            "parallel_tool_calls": False,
        }
        choice = chat.create(**common, **asked).choices[0]
        with chat.stream(**common, **asked) as stream:
            streamed = stream.get_final_completion().choices[0]
        for own in (choice, streamed):
            (call,) = own.message.tool_calls
            self.assertEqual((own.finish_reason, call.function.name), ("tool_calls", "weather"))
            self.assertEqual(json.loads(call.function.arguments), {"city": "Paris"})

        result = {"role": "tool", "tool_call_id": call.id, "content": RESULT}
        messages = [QUESTION, streamed.message, result]
        answer = chat.create(**common, messages=messages, tools=TOOLS, tool_choice="none")
        self.assertIn("23", answer.choices[0].message.content)
        parsed = chat.parse(**common, messages=[QUESTION], response_format=Place)
        self.assertEqual(parsed.choices[0].message.parsed.city, "Paris")

    def test_responses(self) -> None:
        responses = self.openai.responses
        common: Any = {"model": "any", "temperature": 0, "max_output_tokens": 40}
        tools: Any = [{"type": "function", **FUNCTION}]
        asked: Any = {"input": [QUESTION], "tools": tools, "parallel_tool_calls": False}
        with responses.stream(**common, **asked, tool_choice="required") as stream:
            (call,) = stream.get_final_response().output
        self.assertEqual(json.loads(call.arguments), {"city": "Paris"})

        asked["input"] += [
            call,
            {"type": "function_call_output", "call_id": call.call_id, "output": RESULT},
        ]
        with responses.stream(**common, **asked, tool_choice="none") as stream:
            text = "".join(x.delta for x in stream if x.type == "response.output_text.delta")
        self.assertIn("23", text)
        self.assertEqual(responses.create(**common, **asked, tool_choice="none").output_text, text)
        parsed = responses.parse(**common, input=[QUESTION], text_format=Place)
        self.assertEqual(parsed.output_parsed.city, "Paris")
        with self.assertRaisesRegex(openai.BadRequestError, "stores nothing"):
            responses.create(**common, input="a", previous_response_id=parsed.id)

    def test_messages(self) -> None:
        messages = self.anthropic.messages
        common: Any = {"model": "any", "max_tokens": 40, "extra_body": {"temperature": 0}}
        tools = [{"name": "weather", "description": FUNCTION["description"], "input_schema": CITY}]
        asked: Any = {"messages": [QUESTION], "tools": tools}
        choice: Any = {"type": "any", "disable_parallel_tool_use": True}
        with messages.stream(**common, **asked, tool_choice=choice) as stream:
            reply = stream.get_final_message()
        (call,) = reply.content
        self.assertEqual((reply.stop_reason, call.input), ("tool_use", {"city": "Paris"}))
        self.assertEqual(
            messages.count_tokens(model="any", **asked).input_tokens,
            reply.usage.input_tokens + reply.usage.cache_read_input_tokens,
        )

        result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
        asked["messages"] += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
        answer = messages.create(**common, **asked, tool_choice={"type": "none"})
        self.assertIn("23", answer.content[0].text)
        form: Any = {"format": {"type": "json_schema", "schema": Place.model_json_schema()}}
        structured = messages.create(**common, messages=[QUESTION], output_config=form)
        self.assertEqual(Place.model_validate_json(structured.content[0].text).city, "Paris")
        with self.assertRaises(anthropic.AuthenticationError):
            self.anthropic.with_options(api_key="wrong").messages.create(**common, **asked)

    def test_langchain(self) -> None:
        @tool
        def weather(city: Literal["Paris", "Oslo"]) -> str:
            """Tells a city's weather."""
            return f"It is 23 degrees in {city}."

        model = ChatOpenAI(**self.address, temperature=0, max_completion_tokens=40)
        messages: Any = [HumanMessage(QUESTION["content"])]
        reply = model.bind_tools(
            [weather], tool_choice="weather", parallel_tool_calls=False
        ).invoke(messages)
        messages += [reply, weather.invoke(reply.tool_calls[0])]
        self.assertIn("23", model.bind_tools([weather], tool_choice="none").invoke(messages).text)
        self.assertEqual(model.with_structured_output(Place).invoke(messages[:1]).city, "Paris")

        embeddings = OpenAIEmbeddings(**self.address, check_embedding_ctx_length=False)
        store = InMemoryVectorStore.from_texts(DOCUMENTS, embeddings)
        self.assertEqual(
            store.similarity_search("How is fabric made?", k=1)[0].page_content, DOCUMENTS[1]
        )

    def test_retrieval(self) -> None:
        # The client asks for base64, which only its lenient mode decodes.
        lenient = self.openai.copy(_extra_kwargs={"_strict_response_validation": False})
        packed = lenient.embeddings.create(model="any", input=DOCUMENTS).data
        plain = self.openai.embeddings.create(
            model="any", input=DOCUMENTS, encoding_format="float"
        ).data
        for a, b in zip(packed[2].embedding, plain[2].embedding, strict=True):
            self.assertAlmostEqual(a, b, delta=1e-7)
        body = {"query": "What weaves cloth?", "documents": DOCUMENTS, "top_n": 1}
        self.assertEqual([x["index"] for x in post(self.port, "/v1/rerank", body)["results"]], [1])


def with_markers(file: Path) -> dict[str, int]:
    """Turns a tokenizer's last merged tokens into markers, and returns all ids."""
    tokenizer = json.loads(file.read_text())
    ids = tokenizer["model"]["vocab"]
    for marker in ("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "</think>"):
        ids[marker] = ids.pop(tokenizer["model"]["merges"].pop().replace(" ", ""))
        tokenizer["added_tokens"].append({"id": ids[marker], "content": marker, "special": False})
    file.write_text(json.dumps(tokenizer))
    return ids


class TinyModel(unittest.TestCase):
    """It has barely been trained, so only the grammar keeps its replies in form."""

    @classmethod
    def setUpClass(cls) -> None:
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        model, lora = folder / "model", folder / "lora"
        brief = "--context 1024 --batch 1 --steps 1 --val-fraction 0 --sample-every 0 --device cpu"
        train = [program, "train", "--data", __file__, *brief.split()]
        shape = "--tokenizer bpe:500 --layers 1 --heads 2 --width 32"
        subprocess.run([*train, *shape.split(), "--out", model], check=True, capture_output=True)
        (model / "chat_template.jinja").write_text(TEMPLATE)
        cls.ids = with_markers(model / "tokenizer.json")
        cls.closing = {cls.ids[token]: 8 for token in '"]},'}
        tuning = ["--model", model, "--lora", "2", "--lr", "0.1", "--out", lora]
        subprocess.run([*train, *tuning], check=True, capture_output=True)
        flags = ["--embedding-model", EMBEDDER, "--draft", "lookup", "--adapter", f"tuned={lora}"]
        cls.port, cls.process = cls.enterClassContext(serving(str(model), *flags, "--threads", "1"))
        cls.folder = folder

    def test_the_models_name_chooses_an_adapter(self) -> None:
        for name, folder in (("tuned", "lora"), ("other", "model")):
            body = {
                "model": name,
                "prompt": "def test",
                "echo": True,
                "logprobs": 0,
                "max_tokens": 0,
            }
            scores = post(self.port, "/v1/completions", body)["choices"][0]["logprobs"]
            line = [
                program,
                "score",
                self.folder / folder,
                "--text",
                "def test",
                "--device",
                "cpu",
                "--json",
            ]
            expected = json.loads(subprocess.run(line, check=True, capture_output=True).stdout)
            self.assertAlmostEqual(
                scores["token_logprobs"][-1], expected["logprobs"][-1], delta=1e-4
            )

    def test_a_suffix_goes_between_the_vocabularys_markers(self) -> None:
        spelt = {
            "prompt": "<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>",
            "seed": 1,
            "max_tokens": 3,
        }
        filled = post(self.port, "/v1/completions", spelt | {"prompt": "a", "suffix": "b"})
        self.assertEqual(filled["choices"], post(self.port, "/v1/completions", spelt)["choices"])
        self.assertEqual(filled["usage"]["prompt_tokens"], 5)

    def test_reasoning_comes_apart_in_each_protocol(self) -> None:
        form = {"type": "json_schema", "schema": {"const": 7}}
        draws = {"seed": 1, "logit_bias": {self.ids["</think>"]: 4}, "max_tokens": 200}
        chat = draws | {"messages": [QUESTION], "response_format": form, "reasoning_effort": "low"}
        message = post(self.port, "/v1/chat/completions", chat)["choices"][0]["message"]
        expected = [message["reasoning_content"], message["content"]]
        self.assertEqual(json.loads(expected[1]), 7)

        events = post(self.port, "/v1/chat/completions", chat | {"stream": True}).split(b"\n\n")
        deltas = [json.loads(event[6:])["choices"][0]["delta"] for event in events[:-2]]
        keys = ("reasoning_content", "content")
        self.assertEqual(["".join(x.get(key) or "" for x in deltas) for key in keys], expected)
        body = {"messages": [QUESTION], "output_format": form, "thinking": {"type": "adaptive"}}
        thinking, text = post(self.port, "/v1/messages", draws | body)["content"]
        self.assertEqual([thinking["thinking"], text["text"]], expected)
        body = {"input": [QUESTION], "text": {"format": form}, "reasoning": {"effort": "low"}}
        output = post(self.port, "/v1/responses", draws | body)["output"]
        self.assertEqual([item["content"][0]["text"] for item in output], expected)

    def structured(self, schema: Any, seed: int) -> dict[str, Any]:
        form = {"type": "json_schema", "json_schema": {"name": "any", "schema": schema}}
        return {
            "messages": [QUESTION],
            "response_format": form,
            "temperature": 2,
            "seed": seed,
            "logit_bias": self.closing,
        }

    def test_hot_replies_fit_random_schemas(self) -> None:
        finished = 0
        for seed, case in enumerate(SCHEMAS):
            validator = Draft202012Validator(
                case["schema"], format_checker=Draft202012Validator.FORMAT_CHECKER
            )
            body = self.structured(case["schema"], seed) | {"n": 4, "max_tokens": 200}
            for choice in post(self.port, "/v1/chat/completions", body)["choices"]:
                if choice["finish_reason"] == "stop":
                    validator.validate(json.loads(choice["message"]["content"]))
                    finished += 1
        self.assertGreater(finished, 3 * len(SCHEMAS))

    def request(self, seed: int) -> None:
        random = Random(seed)
        text = f"Question {seed}"
        tool = {**FUNCTION, "name": f"tool_{seed}"}
        path, body = random.choice(
            [
                ("chat/completions", self.structured(random.choice(SCHEMAS)["schema"], seed)),
                ("chat/completions", {"messages": [QUESTION], "tools": [{"function": tool}]}),
                ("completions", {"prompt": text, "logprobs": 2}),
                (
                    "responses",
                    {
                        "input": text,
                        "tools": [{"type": "function", **tool}],
                        "tool_choice": "required",
                    },
                ),
                ("messages", {"messages": [QUESTION], "system": text}),
                ("embeddings", {"input": "a b"}),
            ]
        )
        leaves = random.random() < 0.3
        if path != "embeddings":
            body |= {"stream": leaves or random.random() < 0.5, "max_tokens": 300 if leaves else 8}
        post(self.port, "/v1/" + path, body, waits=not leaves)

    @unittest.skipUnless(sys.platform == "linux", "It reads /proc.")
    def test_mixed_requests_with_disconnects_leave_memory_flat(self) -> None:
        resident = []
        with ThreadPoolExecutor(4) as pool:
            for first in (0, 1000):
                list(pool.map(self.request, range(first, first + 1000)))
                pages = int(Path(f"/proc/{self.process}/statm").read_text().split()[1])
                resident.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
        self.assertLess(resident[1], resident[0] + 8, resident)


if __name__ == "__main__":
    program = sys.argv.pop(1)
    os.environ["NO_PROXY"] = f"127.0.0.1,{os.environ.get('NO_PROXY', '')}"
    unittest.main(warnings="ignore")
