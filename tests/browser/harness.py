"""What the browser tests share: `weft web` over the built site, and a headless Chromium.

`tools/web test` builds what they need and runs them. Besides the site, the server has

    /data/       the public test data
    /scratch/    SCRATCH, for files that tests make
    /empty.html  a page with nothing on it
"""

import atexit
import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

from chromium import PROGRAMS, ROOT, on_swiftshader
from playwright.sync_api import Page, Worker

SITE = Path(os.environ.get("WEFT_SITE", ROOT / "build/web/site"))
PROBE = Path(os.environ.get("WEFT_PROBE", ROOT / "build/web-quick/bin"))
DATA = Path(os.environ["WEFT_TEST_DATA"])
STORIES = DATA / "stories260K.gguf"
SCRATCH = Path(tempfile.mkdtemp(prefix="weft-browser-"))
atexit.register(shutil.rmtree, SCRATCH)


def native(*arguments: object, **variables: str) -> Any:
    """What the native program prints with --json."""
    command = [PROGRAMS / "weft", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, env=os.environ | variables, check=False)
    if done.returncode != 0:
        raise AssertionError(done.stderr.decode())
    return json.loads(done.stdout)


@functools.cache
def address() -> str:
    """Starts the server."""
    served = Path(tempfile.mkdtemp(prefix="weft-site-"))
    atexit.register(shutil.rmtree, served)
    links = [*SITE.iterdir(), Path(__file__).with_name("probe.js"), *PROBE.glob("weft_probe.*")]
    for target in links:
        (served / target.name).symlink_to(target)
    (served / "data").symlink_to(DATA)
    (served / "scratch").symlink_to(SCRATCH)
    (served / "empty.html").write_text(
        "<!doctype html><title>Empty</title><input type=file multiple>"
    )

    command = [PROGRAMS / "weft", "web", "--site", served, "--port", "0"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    atexit.register(server.communicate)
    atexit.register(server.terminate)
    found = server.stdout and re.search(r"http://\S+", server.stdout.readline())
    if not found:
        raise AssertionError("`weft web` did not start")
    return found[0].rstrip("/")


class BrowserTest(unittest.TestCase):
    browser = staticmethod(on_swiftshader)

    def open(self, path: str = "/empty.html", before: str = "", **options: Any) -> Page:
        """A page with a fresh profile. An uncaught error in it fails the test.

        The script `before` runs ahead of the page's own. `options` are those of `new_context`.
        """
        context = self.browser().new_context(**options)
        context.set_default_timeout(120_000)
        errors: list[str] = []
        self.addCleanup(lambda: self.assertEqual(errors, []))
        self.addCleanup(context.close)
        if before:
            context.add_init_script(before)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(address() + path)
        return page

    def open_probe(self) -> Worker:
        """The worker of probe.js."""
        page = self.open()
        with page.expect_worker() as started:
            page.evaluate("""() => new Promise((onmessage, onerror) => {
              globalThis.worker = new Worker("/probe.js", {type: "module"});
              Object.assign(worker, {onmessage: () => onmessage(), onerror});
            })""")
        return started.value
