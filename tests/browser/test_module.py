"""The ES module, used as a page would use it, against the native program."""

import base64
import functools
import gzip
import http.client
import io
import json
import math
import re
import shutil
import tarfile
import tempfile
import unittest
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from files import GIB, scale_bf16, write_with_gap, write_zero_llama
from harness import DATA, ROOT, SCRATCH, SITE, STORIES, BrowserTest, address, native
from playwright.sync_api import Page

PROMPT = "Once upon a time"
TEXT = (DATA / "text/tinyshakespeare.txt").read_text()[:3000]
TINY = {"layers": 1, "heads": 2, "width": 16, "context": 16, "batch": 4, "steps": 12, "seed": 3}

PRELUDE = """async (options) => {
  Object.assign(globalThis, await import("/weft/index.js"));
  globalThis.all = Array.fromAsync;
  globalThis.ids = async (pieces) => (await all(pieces)).flatMap((piece) => piece.ids);
  globalThis.failure = (promise) =>
    promise.then(() => "none", (error) => `${error.kind ?? error.name}: ${error.message}`);
  globalThis.chosen = () => document.querySelector("input").files;
  globalThis.base64 = (blob) => new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1]);
    reader.readAsDataURL(blob);
  });
  globalThis.stories = () => weft.load("/data/stories260K.gguf", {context: 128});
  globalThis.weft = await Weft.open(options);
}"""


def run(page: Page, body: str, **values: object) -> Any:
    """Runs the body of an async function, in which the values are variables."""
    return page.evaluate(f"async ({{{', '.join(values)}}}) => {{{body}}}", values)


@functools.cache
def greedy(count: int) -> Any:
    flags = ["--temperature", 0, "--max-tokens", count, "--device", "cpu"]
    return native("generate", "--model", STORIES, "--prompt", PROMPT, *flags)


@functools.cache
def stories_folder() -> Path:
    """stories260K in safetensors with a chat template, where a hub at /scratch would have it."""
    folder = SCRATCH / "tiny/stories/resolve/main"
    native("convert", "--model", STORIES, "--out", folder)
    template = "{{ bos_token }}{% for message in messages %}{{ message.content }}{% endfor %}"
    (folder / "chat_template.jinja").write_text(template)
    return folder


def unzip(archive: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=SCRATCH))
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as files:
        files.extractall(folder)  # It checks each CRC.
    return folder


class ModuleTest(BrowserTest):
    def start(self, **options: object) -> Page:
        page = self.open()
        page.evaluate(PRELUDE, options)
        return page

    def assert_close(self, actual: list[float], expected: list[float]) -> None:
        self.assertEqual(len(actual), len(expected))
        self.assertLess(max(abs(a - b) for a, b in zip(actual, expected, strict=True)), 1e-3)


class Inference(ModuleTest):
    def test_greedy_tokens_are_the_native_ones_and_can_be_aborted(self) -> None:
        whole, aborted, stopped = run(
            self.start(),
            """const model = await stories();
            const whole = await all(model.generate(prompt, {temperature: 0, maxTokens: 48}));
            const control = new AbortController();
            const aborted = [];
            for await (const piece of model.generate(prompt, {signal: control.signal})) {
              if (aborted.push(piece) === 3) control.abort();
            }
            const stopped = await all(model.generate(prompt, {temperature: 0, stop: ["."]}));
            return [whole, aborted, stopped];""",
            prompt=PROMPT,
        )
        self.assertEqual([x for piece in whole for x in piece["ids"]], greedy(48)["ids"])
        self.assertEqual("".join(piece["text"] for piece in whole), greedy(48)["text"])
        self.assertEqual((whole[-1]["finishReason"], whole[-1]["tokens"]), ("length", 48))
        self.assertGreater(whole[-1]["tokensPerSecond"], 0)
        self.assertEqual([x.get("finishReason") for x in aborted], [None] * 3 + ["cancelled"])
        self.assertEqual("".join(x["text"] for x in stopped), greedy(48)["text"].split(".")[0])

    def test_schemas_tools_and_embeddings(self) -> None:
        shutil.copytree(ROOT / "tests/fixtures/bert", SCRATCH / "bert", dirs_exist_ok=True)
        expected = json.loads((ROOT / "tests/oracle/tiny_bert.json").read_text())
        stories_folder()
        text, call, roles, vectors, scores = run(
            self.start(),
            """const model = await weft.load("/scratch/tiny/stories/resolve/main/", {context: 512});
            const jsonSchema = {enum: ["warp", "weft"]};
            const pieces = await all(model.generate("A", {jsonSchema}));
            const chat = await model.chat({tools: [{name: "rest"}]});
            const forced = {toolChoice: "required", temperature: 0, maxTokens: 120};
            const first = await all(chat.send("Go", forced));
            const [call] = first.at(-1).toolCalls;
            await all(chat.send([{toolCallId: call.id, content: "ok"}], {maxTokens: 1}));
            const embedder = await weft.loadEmbedder("/scratch/bert/embedder/");
            const reranker = await weft.loadEmbedder("/scratch/bert/reranker/");
            return [pieces.map((piece) => piece.text).join(""), call,
              (await chat.messages()).map((message) => message.role),
              (await embedder.embed(texts)).flatMap((vector) => [...vector]),
              await reranker.rerank(query, texts)];""",
            texts=expected["texts"],
            query=expected["query"],
        )
        self.assertIn(json.loads(text), ["warp", "weft"])
        self.assertEqual((call["name"], json.loads(call["arguments"])), ("rest", {}))
        self.assertEqual(roles, ["user", "assistant", "tool", "assistant"])
        self.assert_close(vectors, expected["vectors"])
        self.assert_close(scores, expected["scores"])

    def test_values_beyond_f16s_range_change_no_token(self) -> None:
        folder = SCRATCH / "wide"
        native("convert", "--model", STORIES, "--type", "bf16", "--out", folder, "--overwrite")
        flags = ["--prompt", PROMPT, "--temperature", 0, "--max-tokens", 8, "--device", "cpu"]
        expected = native("generate", "--model", folder, *flags)["ids"]
        scale_bf16(folder / "model.safetensors", {"v_proj": 24, "o_proj": -24})
        found = run(
            self.start(),
            """const model = await weft.load("/scratch/wide/", {context: 32});
            return ids(model.generate(prompt, {temperature: 0, maxTokens: 8}));""",
            prompt=PROMPT,
        )
        self.assertEqual(found, expected)

    def test_experts_and_recurrent_layers_give_transformers_tokens(self) -> None:
        answers = json.loads((ROOT / "tests/oracle/families.json").read_text())
        letters = [chr(ord("A") + i) for i in range(31)]
        model = {"type": "BPE", "vocab": {x: i for i, x in enumerate(letters)}, "merges": []}
        page = self.start()
        for name in ("qwen3_5_moe", "gemma4_e", "gpt_oss", "lfm2"):
            fixture = ROOT / "tests/fixtures/families" / name
            shutil.copytree(fixture, SCRATCH / name, dirs_exist_ok=True)
            (SCRATCH / name / "tokenizer.json").write_text(json.dumps({"model": model}))
            found = run(
                page,
                """const model = await weft.load(url, {context: 64, type: "f32"});
                return ids(model.generate(prompt, {temperature: 0, maxTokens: 8}));""",
                url=f"/scratch/{name}/",
                prompt="".join(letters[(i * i + 7 * i + i // 9) % 31] for i in range(20)),
            )
            self.assertEqual(found, answers[name]["greedy"], name)

    def test_a_token_takes_one_submission_and_the_native_dispatches(self) -> None:
        flags = ["--model", STORIES, "--device", "webgpu", "--context", 128]
        flags += ["--warmup-seconds", 0, "--seconds", 0]
        expected = native("bench", "decode", *flags, WEFT_GPU_BASELINE="1")["dispatches"]
        cost = run(
            self.start(baseline=True),
            """const model = await stories();
            const cost = async (maxTokens) => {
              const before = await weft.stats();
              await all(model.generate(prompt, {temperature: 0, maxTokens}));
              const after = await weft.stats();
              return ["dispatches", "submissions"].map((key) => after[key] - before[key]);
            };
            await cost(4);
            const [short, long] = [await cost(4), await cost(20)];
            return long.map((count, i) => (count - short[i]) / 16);""",
            prompt=PROMPT,
        )
        self.assertEqual(cost, [math.floor(expected), 1])

    def test_scores_and_traces_agree_with_the_native_scores(self) -> None:
        text = "Lily saw a café 🦙. She was happy."
        expected = native("score", "--model", STORIES, "--text", text, "--device", "cpu")[
            "logprobs"
        ]
        scores, trace, attention, cut, wrong = run(
            self.start(),
            """const model = await stories();
            const {attention, ...trace} = await model.trace(text, {candidates: 3, maxTokens: 32});
            return [await model.score(text), trace, [...attention(4, 7)],
                    (await model.trace(text.repeat(2), {maxTokens: 32})).truncated,
                    await failure((async () => attention(5, 0))())];""",
            text=text,
        )
        self.assert_close(scores["logprobs"], expected)
        tokens = trace["tokens"]
        self.assert_close([-x["surprisal"] * math.log(2) for x in tokens[1:]], expected)
        self.assertEqual("".join(token["text"] for token in tokens), text)
        for token in tokens[1:]:
            shares = [candidate["probability"] for candidate in token["candidates"]]
            self.assertEqual(shares, sorted(shares, reverse=True)[:3])
            self.assertGreaterEqual(shares[0], 2 ** -token["surprisal"] - 1e-9)
        count = len(tokens)
        rows = [attention[i * count : (i + 1) * count] for i in range(count)]
        self.assert_close([sum(row[: i + 1]) for i, row in enumerate(rows)], [1.0] * count)
        self.assertEqual((trace["truncated"], cut), (False, True))
        self.assertRegex(wrong, "^invalid-argument: There is no head 0 of layer 5")

    def test_a_hub_model_chats_and_is_then_cached(self) -> None:
        stories_folder()
        page = self.start()
        load = """const stages = new Set();
            const model = await weft.load("tiny/stories", {
              hub: "/scratch", context: 128, onProgress: ({stage}) => stages.add(stage)});
            const chat = await model.chat();
            const reply = await ids(chat.send(prompt, {temperature: 0, maxTokens: 8}));
            return [[...stages], reply, await chat.messages()];"""
        stages, reply, messages = run(page, load, prompt=PROMPT)
        self.assertEqual((stages, reply), (["download", "load"], greedy(8)["ids"]))
        self.assertEqual([x["content"] for x in messages], [PROMPT, greedy(8)["text"]])

        requests: list[str] = []
        page.on("request", lambda request: requests.append(request.url))
        self.assertEqual(run(page, load, prompt=PROMPT)[:2], [["load"], reply])
        self.assertEqual(requests, [])
        run(page, "await clearCache()")
        self.assertIn("download", run(page, load, prompt=PROMPT)[0])


class Streaming(ModuleTest):
    def test_gguf_tensors_beyond_4_gib_are_found(self) -> None:
        path = SCRATCH / "far.gguf"
        write_with_gap(path, STORIES.read_bytes(), "token_embd.weight", 5 * GIB)
        page = self.start()
        page.set_input_files("input", path)
        body = """const model = await weft.load(chosen(), {context: 128});
            return ids(model.generate(prompt, {temperature: 0, maxTokens: 8}));"""
        self.assertEqual(run(page, body, prompt=PROMPT), greedy(8)["ids"])

    def test_weights_never_sit_whole_in_webassembly_memory(self) -> None:
        folder = SCRATCH / "large"
        folder.mkdir()
        shutil.copy(stories_folder() / "tokenizer.json", folder)
        weights = write_zero_llama(folder, layers=20, width=1024, gap=5 * GIB)
        page = self.start()
        page.set_input_files("input", list(folder.iterdir()))
        aborted, loaded, closed = run(
            page,
            """const control = new AbortController();
            const aborted = await failure(
              weft.load(chosen(), {signal: control.signal, onProgress: () => control.abort()}));
            const model = await weft.load(chosen());
            const loaded = await weft.stats();
            await model.close();
            return [aborted, loaded, await weft.stats()];""",
        )
        self.assertRegex(aborted, "^AbortError")
        self.assertGreater(loaded["bytes"], 0.99 * weights)  # Small tensors move at first use.
        self.assertLess(loaded["heapBytes"], weights / 6)
        self.assertLess(closed["bytes"], weights / 100)


class Training(ModuleTest):
    def test_losses_are_the_native_ones_across_a_pause_and_a_save(self) -> None:
        (SCRATCH / "text.txt").write_text(TEXT)
        settings = TINY | {"lr": 0.01}
        flags = [part for name, value in settings.items() for part in (f"--{name}", value)]
        out = SCRATCH / "native-run"
        data = ["--data", SCRATCH / "text.txt", "--eval-every", 4, "--device", "cpu"]
        native("train", "--overwrite", "--out", out, *data, *flags)
        lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]

        events, paused_at, archive, scores = run(
            self.start(),
            """const training = await weft.train({data, ...settings});
            const events = [];
            const pause = new AbortController();
            for await (const event of training.run({signal: pause.signal})) {
              if (events.push(event) === 6) pause.abort();
            }
            const pausedAt = training.status.step;
            await training.save();
            events.push(...await all(training.run()));
            const archive = await base64(await zip(await training.save(), "módel"));
            const model = await training.model();
            return [events, pausedAt, archive, await model.score("First Citizen")];""",
            data=TEXT,
            settings=settings | {"evalEvery": 4, "sampleEvery": 12},
        )
        self.assertLess(paused_at, 12)
        for kind, key in (("step", "loss"), ("evaluation", "val_loss")):
            found = [event for event in events if event["type"] == kind]
            self.assertEqual([x["step"] for x in found], [x["step"] for x in lines if key in x])
            self.assert_close([x["loss"] for x in found], [x[key] for x in lines if key in x])
        self.assertEqual((events[-1]["type"], events[-1]["step"]), ("sample", 12))
        for folder in (unzip(archive) / "módel", out):
            expected = native("score", "--model", folder, "--text", "First Citizen")
            self.assert_close(scores["logprobs"], expected["logprobs"])

    def test_text_in_another_encoding_needs_its_name(self) -> None:
        text = "Un café, s'il vous plaît. " * 20
        refusal, named, clean = run(
            self.start(),
            """const data = new File([new Uint8Array(bytes)], "menu.txt");
            const losses = async (options) => {
              const training = await weft.train({...settings, ...options});
              return (await all(training.run())).map((event) => event.loss);
            };
            return [await failure(losses({data})), await losses({data, encoding: "WINDOWS-1252"}),
                    await losses({data: text})];""",
            text=text,
            bytes=list(text.encode("cp1252")),
            settings=TINY | {"steps": 2, "sampleEvery": 0},
        )
        self.assertRegex(refusal, "invalid-file: At line 1, .*menu.txt is not UTF-8")
        self.assertEqual(named, clean)

    def test_a_lora_learns_and_loads_natively(self) -> None:
        text = "Tom wove a blue weft. "
        before, after, again, archive = run(
            self.start(),
            """const model = await stories();
            const training = await weft.train({model, data: text.repeat(20), lora: 2, context: 16,
              batch: 1, steps: 6, lr: 0.01, valFraction: 0, sampleEvery: 0});
            await all(training.run());
            const files = await training.save();
            const reloaded = await weft.load("/data/stories260K.gguf", {adapter: files});
            const models = [model, await training.model(), reloaded];
            return [...await Promise.all(models.map((it) => it.score(text))),
                    await base64(await zip(files))];""",
            text=text,
        )
        self.assertLess(after["loss"], before["loss"] - 0.3)
        self.assertEqual(again, after)
        folder = unzip(archive)
        config = json.loads((folder / "adapter_config.json").read_text())
        self.assertEqual(config["base_model_name_or_path"], "/data/stories260K.gguf")
        expected = native("score", "--model", STORIES, "--adapter", folder, "--text", text)
        self.assert_close(after["logprobs"], expected["logprobs"])

    def test_the_sample_in_the_docs_runs(self) -> None:
        stories_folder()
        (sample,) = re.findall(r"```js\n(.*?)```", (ROOT / "docs/browser.md").read_text(), re.S)
        sample = sample.replace("./weft/", "/weft/")
        sample = re.sub(r'load\("[^"]*"', 'load("/scratch/tiny/stories/resolve/main/"', sample)
        (SCRATCH / "sample.js").write_text(sample + "export { archive };")
        reply, archive = run(
            self.start(),
            """const [stop, pause, reply] = [new AbortController(), new AbortController(), []];
            Object.assign(globalThis, {
              pause, signal: stop.signal, file: new File([text], "text.txt"),
              onProgress: () => {}, show: () => pause.abort(),
              output: {append: (piece) => reply.push(piece) > 3 && stop.abort()},
            });
            const {archive} = await import("/scratch/sample.js");
            return [reply.join(""), await base64(archive)];""",
            text=TEXT,
        )
        self.assertNotEqual(reply, "")
        self.assertTrue((unzip(archive) / "my-lora/adapter_model.safetensors").exists())


class Failures(ModuleTest):
    def test_no_webgpu(self) -> None:
        page = self.open(before="delete Navigator.prototype.gpu")
        body = 'return (await import("/weft/index.js")).Weft.open().catch((error) => error.kind);'
        self.assertEqual(run(page, body), "no-webgpu")

    def test_too_little_memory_leaves_weft_usable(self) -> None:
        refusal, steps = run(
            self.start(memoryBudget=600_000),
            "return [await failure(stories()), (await weft.train({data, ...tiny})).status.steps];",
            data=TEXT,
            tiny=TINY,
        )
        self.assertRegex(refusal, "^out-of-memory: ")
        self.assertEqual(steps, 12)

    def test_a_lost_device(self) -> None:
        page = self.start()
        run(page, "globalThis.model = await stories();")
        page.workers[0].evaluate("""() => {
          const create = GPUDevice.prototype.createCommandEncoder;
          GPUDevice.prototype.createCommandEncoder = function () {
            this.destroy();
            return create.call(this);
          };
        }""")
        body = 'return [await failure(all(model.generate("a"))), await failure(stories())];'
        for message in run(page, body):
            self.assertRegex(message, "^device-lost: The GPU was lost")

    def test_bad_input_is_named(self) -> None:
        (SCRATCH / "cut.gguf").write_bytes(STORIES.read_bytes()[:500_000])
        (SCRATCH / "sharded").mkdir(exist_ok=True)
        (SCRATCH / "sharded/config.json").write_text("{}")
        (SCRATCH / "sharded/model.safetensors.index.json").write_text('{"weight_map": {"a": ".."}}')
        cases = {
            'weft.load("/scratch/sharded")': "invalid-file: .* no file beside it",
            'weft.load("/scratch/100%.gguf")': "invalid-argument: .*%25",
            'weft.load(lora("data/stories260K.gguf"))': "invalid-argument: .* not on the hub",
            'weft.load(lora("a/b:../../c.gguf"))': "invalid-argument: .* not on the hub",
            'weft.load("/scratch/cut.gguf")': "invalid-file: cut.gguf is cut off",
            'weft.load("/scratch/absent.gguf")': "network: .* has no absent.gguf",
            'weft.load("no/such", {hub: "/scratch"})': "network: .* has no config.json",
            'weft.load(new File(["<html>"], "m.gguf"))': "invalid-file: m.gguf is an HTML page",
            'weft.load(new File([""], "model.safetensors"))': "io: The folder has no tokenizer",
            "weft.load([])": "invalid-argument: No file",
            'weft.load("/data/stories260K.gguf", {type: "q1"})': "invalid-argument: .*no type",
            'all(model.generate("a", {temperature: NaN}))': "invalid-argument: .*temperature",
            'all(model.generate("a ".repeat(200)))': "invalid-argument: .*context",
            "model.chat()": "(invalid-argument|unsupported): .*template",
            'model.trace("a", {maxTokens: 1e6})': "invalid-argument: maxTokens",
            'weft.train({data: "ab"})': "invalid-argument: The data has 2 .* smaller context",
            'weft.train({data: "ab", stpes: 1})': "invalid-argument: .*stpes",
            'model.encode("\\ud800")': "none",
            'model.close().then(() => model.score("a b"))': "invalid-argument: .* is closed",
            "(weft.close(), weft.stats())": "invalid-argument: Weft is closed",
        }
        page = self.start()
        run(
            page,
            """globalThis.model = await stories();
            globalThis.lora = (base) => new File(
              [JSON.stringify({base_model_name_or_path: base})], "adapter_config.json");""",
        )
        for call, expected in cases.items():
            with self.subTest(call):
                self.assertRegex(run(page, f"return failure({call});"), f"^{expected}")


class Package(unittest.TestCase):
    def test_the_webassembly_is_at_most_3_mb_compressed(self) -> None:
        sizes = [len(gzip.compress(path.read_bytes(), 6)) for path in SITE.rglob("*.wasm")]
        self.assertLessEqual(max(sizes), 3_000_000)

    def test_the_package_has_the_sites_module_and_its_declarations(self) -> None:
        with tarfile.open(next(SITE.parent.glob("weft-*.tgz"))) as archive:
            packed = set(archive.getnames())
        module = SITE / "weft"
        files = {f"package/dist/{path.relative_to(module)}" for path in module.rglob("*.*")}
        self.assertLessEqual(files | {"package/dist/index.d.ts", "package/LICENSE"}, packed)


class Server(unittest.TestCase):
    def status(self, path: str, method: str = "GET", **headers: str) -> int:
        connection = http.client.HTTPConnection(urlsplit(address()).netloc)
        self.addCleanup(connection.close)
        connection.request(method, path, headers=headers)
        return connection.getresponse().status

    def test_it_gives_only_the_sites_files_and_only_to_the_site(self) -> None:
        (SCRATCH / ".hidden").write_text("x")
        self.assertEqual(self.status("/weft/index.js"), 200)
        for path in ("/weft/../empty.html", "/weft/%2e%2e/empty.html", "/scratch/.hidden", "/weft"):
            self.assertEqual(self.status(path), 404, path)
        self.assertEqual(self.status("/empty.html", "DELETE"), 405)
        self.assertEqual(self.status("/empty.html", Host="example.test"), 403)
        self.assertEqual(self.status("/empty.html", Origin="http://example.test"), 403)
