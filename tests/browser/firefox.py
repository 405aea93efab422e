"""The module in Debian's Firefox, on lavapipe. `./check firefox` runs it."""

import sys
import tempfile
import unittest
from pathlib import Path

from harness import ROOT, SCRATCH, SITE, STORIES
from test_module import PROMPT, greedy

sys.path.append(str(ROOT / "bench"))
from page_runner import run_in_browser

PREFERENCES = """
user_pref("dom.webgpu.enabled", true);
user_pref("gfx.webgpu.ignore-blocklist", true);
// Names do not resolve, so the test cannot leave this machine.
user_pref("network.dns.disabled", true);
"""

SCRIPT = """import { Weft } from "./weft/index.js";
export default async (prompt) => {
  const model = await (await Weft.open()).load("/stories.gguf", {context: 128});
  const pieces = await Array.fromAsync(model.generate(prompt, {temperature: 0, maxTokens: 48}));
  return pieces.map((piece) => piece.text).join("");
};"""


class Firefox(unittest.TestCase):
    def test_greedy_text_is_the_native_one(self) -> None:
        profile = Path(tempfile.mkdtemp(dir=SCRATCH))
        (profile / "user.js").write_text(PREFERENCES)
        (profile / "script.js").write_text(SCRIPT)
        command = ["firefox-esr", "--headless", "--no-remote", "--profile", str(profile)]
        files = {"/script.js": profile / "script.js", "/stories.gguf": STORIES}
        self.assertEqual(run_in_browser(command, SITE, files, PROMPT, 300), greedy(48)["text"])
