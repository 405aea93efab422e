"""The chat page of `weft serve`."""

import json
import subprocess

from chromium import PROGRAMS
from harness import SCRATCH, STORIES, BrowserTest
from playwright.sync_api import expect


class ServerPage(BrowserTest):
    def test_it_asks_for_the_key_and_shows_text_as_text(self) -> None:
        template = SCRATCH / "page.jinja"
        template.write_text("{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}")
        flags = [STORIES, "--template", template, "--context", "48", "--device", "cpu"]
        line = [PROGRAMS / "weft", "serve", *flags, "--port", "0", "--api-key", "sesame", "--json"]
        server = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.addCleanup(server.communicate)
        self.addCleanup(server.terminate)
        assert server.stdout is not None

        page = self.open()
        page.goto(json.loads(server.stdout.readline())["url"].removesuffix("v1"))
        page.get_by_label("API key").fill("sesame")
        page.get_by_role("button", name="Unlock").click()
        page.get_by_label("Message", exact=True).fill("<b>Once</b>")
        page.keyboard.press("Enter")
        expect(page.locator("#speed")).to_contain_text("tokens")
        said, reply = page.locator("#transcript > *").all_inner_texts()
        self.assertEqual(said, "<b>Once</b>")
        self.assertNotEqual(reply.strip(), "")

        page.get_by_label("Message", exact=True).fill("far too long " * 50)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("context")
