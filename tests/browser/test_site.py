"""The site, driven as a visitor would. Screenshots go to the folder WEFT_SCREENSHOTS, if set."""

import json
import math
import os
import re
import zipfile
from pathlib import Path

from harness import DATA, SCRATCH, STORIES, BrowserTest, native
from playwright.sync_api import Page, expect
from transformers import AutoModelForCausalLM, AutoTokenizer

expect.set_options(timeout=400_000)

MARKUP = "<img src=x onerror=alert(1)>"
TEXT = (DATA / "text/tinyshakespeare.txt").read_text()[:4000]
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}


def drop(page: Page, zone: str, name: str, contents: bytes) -> None:
    (SCRATCH / "dropped").write_bytes(contents)
    transfer = page.evaluate_handle(
        """async (name) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([await (await fetch("/scratch/dropped")).blob()], name));
          return transfer;
        }""",
        name,
    )
    page.get_by_text(zone).dispatch_event("drop", {"dataTransfer": transfer})


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()


def fill(page: Page, **fields: object) -> None:
    for label, value in fields.items():
        page.get_by_label(re.compile(f"^{label.replace('_', ' ')}")).fill(str(value))


class Site(BrowserTest):
    def visit(self, view: str, **options: object) -> Page:
        page = self.open(f"/#{view}", **options)
        expect(page.locator("#device")).to_contain_text("On ")
        return page

    def load_stories(self, page: Page, name: str = STORIES.name) -> None:
        drop(page, "Drop a model", name, STORIES.read_bytes())
        expect(page.locator("#model-name")).to_have_text(name)

    def look_at(self, page: Page, name: str) -> None:
        """Nothing spills sideways, and no text has become markup."""
        self.assertTrue(page.evaluate("document.documentElement.scrollWidth <= innerWidth"))
        expect(page.locator("main img")).to_have_count(0)
        if folder := os.environ.get("WEFT_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)

    def continue_greedily(self, page: Page, prompt: str) -> str:
        fill(page, Temperature=0, Most_tokens=24, Message=prompt)
        page.keyboard.press("Enter")
        reply = page.locator("#transcript .model").last
        expect(reply).to_have_attribute("aria-busy", "false")
        return reply.text_content() or ""

    def download(self, page: Page, name: str) -> Path:
        with page.expect_download() as started:
            press(page, "Download")
        zipfile.ZipFile(started.value.path()).extractall(SCRATCH / name)
        return SCRATCH / name / "weft-model"

    def test_chat(self) -> None:
        page = self.visit("chat")
        self.look_at(page, "welcome")
        self.load_stories(page, f"{MARKUP}.gguf")
        prompt = "Once upon a time"
        flags = ["--temperature", 0, "--max-tokens", 24, "--device", "cpu"]
        expected = native("generate", "--model", STORIES, "--prompt", prompt, *flags)["text"]
        self.assertEqual(self.continue_greedily(page, prompt), prompt + expected)
        expect(page.locator("#chat-speed")).to_contain_text(re.compile(r"24 tokens · .* tokens/s"))

        fill(page, Most_tokens=90, Message=MARKUP)
        press(page, "Send")
        page.get_by_label("Message", exact=True).press("Escape")
        expect(page.locator("#chat-speed")).to_contain_text("stopped")
        expect(page.get_by_role("log")).to_contain_text(MARKUP)
        self.look_at(page, "chat")
        press(page, "New chat")
        expect(page.locator("#transcript")).to_be_empty()

    def test_train_pause_download_and_chat(self) -> None:
        page = self.visit("train")
        drop(page, "Drop a text file", f"{MARKUP}.txt", TEXT.encode())
        fill(page, Steps=30, Batch=4, Context=16)
        press(page, "Start training")
        press(page, "Pause")
        expect(page.get_by_role("status")).to_have_text("Paused")
        expect(page.locator("#figure-step")).not_to_have_text("30 / 30")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("Finished")
        expect(page.locator("#samples li")).to_have_count(3)
        expect(page.locator("#curve circle")).to_have_count(3)
        self.look_at(page, "train")

        folder = self.download(page, "trained")
        lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        losses = [line["loss"] for line in lines if "loss" in line]
        self.assertLess(losses[-1], losses[0] - 0.3)
        expect(page.locator("#figure-loss")).to_have_text(f"{losses[-1]:.3f}")

        press(page, "Try it in Chat")
        flags = ["--temperature", 0, "--max-tokens", 24, "--device", "cpu"]
        expected = native("generate", "--model", folder, "--prompt", "the", *flags)["text"]
        self.assertEqual(self.continue_greedily(page, "the"), "the" + expected)

        ids = AutoTokenizer.from_pretrained(folder)(TEXT[:16], return_tensors="pt").input_ids
        theirs = AutoModelForCausalLM.from_pretrained(folder)(ids, labels=ids).loss.item()
        ours = native("score", "--model", folder, "--text", TEXT[:16], "--device", "cpu")["loss"]
        self.assertAlmostEqual(ours, theirs, delta=1e-4)

    def test_fine_tune_at_phone_width(self) -> None:
        page = self.visit("chat", **PHONE)
        self.look_at(page, "phone-welcome")
        fill(page, A_name_on="/data/stories260K.gguf")
        page.keyboard.press("Enter")
        expect(page.locator("#model-name")).to_contain_text("stories260K")
        page.get_by_role("link", name="Train").press("Enter")
        (SCRATCH / "plays.txt").write_text(TEXT)
        page.get_by_label("Drop a text file").set_input_files(SCRATCH / "plays.txt")
        page.get_by_label("What to train").select_option("lora")
        fill(page, Steps=2, Batch=1, Context=8, LoRA_rank=2)
        press(page, "Start training")
        expect(page.get_by_role("status")).to_have_text("Finished")
        self.look_at(page, "phone-train")

        adapter = self.download(page, "adapter")
        score = ["score", "--model", STORIES, "--text", TEXT[:100], "--device", "cpu"]
        self.assertLess(native(*score, "--adapter", adapter)["loss"], native(*score)["loss"])

    def test_look_inside(self) -> None:
        page = self.visit("inside")
        self.load_stories(page)
        press(page, "Look")
        tokens = page.get_by_role("listbox", name="Tokens")
        tokens.press("End")
        text = page.get_by_label("Text to look at").input_value()
        last = native("score", "--model", STORIES, "--text", text, "--device", "cpu")["logprobs"][
            -1
        ]
        expect(page.locator("#token-facts")).to_contain_text(f"{-last / math.log(2):.1f} bits")
        expect(page.locator("#candidates li")).to_have_count(8)
        self.look_at(page, "inside")

        # The first token can attend only to itself.
        page.get_by_label("Layer").select_option("3")
        tokens.press("Home")
        tints = tokens.get_by_role("option").evaluate_all(
            "all => all.map((token) => Number(token.style.getPropertyValue('--tint')))"
        )
        self.assertEqual(tints, [1] + [0] * (len(tints) - 1))
        tokens.get_by_role("option").nth(20).click()
        page.set_viewport_size(PHONE["viewport"])
        page.emulate_media(color_scheme="dark")
        self.look_at(page, "phone-inside")

    def test_no_webgpu_is_explained(self) -> None:
        page = self.open("/", before="delete Navigator.prototype.gpu")
        expect(page.get_by_role("alert")).to_contain_text("cannot use your GPU")
        self.look_at(page, "no-webgpu")

    def test_a_bad_file_too_little_memory_and_a_lost_device_are_explained(self) -> None:
        page = self.visit("chat")
        alert = page.get_by_role("alert")
        drop(page, "Drop a model", "page.gguf", b"<!doctype html><html>")
        expect(alert).to_contain_text("HTML page")

        page.workers[0].evaluate("""() => {
          const pop = GPUDevice.prototype.popErrorScope;
          globalThis.restore = () => { GPUDevice.prototype.popErrorScope = pop; };
          GPUDevice.prototype.popErrorScope = function () {
            return pop.call(this).then(() => new GPUOutOfMemoryError("full"));
          };
        }""")
        drop(page, "Drop a model", STORIES.name, STORIES.read_bytes())
        expect(alert).to_contain_text("not enough memory")
        self.look_at(page, "memory")
        page.workers[0].evaluate("restore()")
        self.load_stories(page)
        expect(alert).to_be_hidden()

        page.workers[0].evaluate("""() => {
          const create = GPUDevice.prototype.createCommandEncoder;
          GPUDevice.prototype.createCommandEncoder = function () {
            this.destroy();
            return create.call(this);
          };
        }""")
        fill(page, Message="Once")
        press(page, "Send")
        expect(alert).to_contain_text("The GPU was reset")
        expect(page.get_by_role("button", name="Reload the page")).to_be_visible()
