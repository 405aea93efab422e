"""Compiles every *.wgsl file of a folder in headless Chromium.

Its compiler, Tint, is stricter than wgpu's: above all, it wants barriers and subgroup operations
in uniform control flow.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from chromium import on_lavapipe
from playwright.sync_api import Error as BrowserError
from playwright.sync_api import Page

OPEN_DEVICE = """async () => {
  const adapter = await navigator.gpu?.requestAdapter();
  if (!adapter) return null;
  const requiredFeatures = ["subgroups", "shader-f16"];
  globalThis.device = await adapter.requestDevice({requiredFeatures});
  return requiredFeatures;
}"""

COMPILE = """async code => {
  device.pushErrorScope("validation");
  const {messages} = await device.createShaderModule({code}).getCompilationInfo();
  const refusal = await device.popErrorScope();
  const errors = messages.filter(message => message.type === "error")
                         .map(error => `${error.lineNum}:${error.linePos}: ${error.message}`);
  return errors.length === 0 && refusal ? [refusal.message] : errors;
}"""

# wgpu has 64-bit types. Chromium does not, so Weft never uses them there.
WIDE_TYPES = re.compile(r"\b[fi]64\b|\dlf\b")

# A browser whose GPU process has died finds no error in anything, so this one must fail.
NON_UNIFORM_BARRIER = """@compute @workgroup_size(2)
fn main(@builtin(local_invocation_index) i: u32) { if (i == 0) { workgroupBarrier(); } }"""


def compile_errors(page: Page, source: str) -> list[str]:
    errors: list[str] = page.evaluate(COMPILE, source)
    return errors


def check(page: Page, shaders: list[Path]) -> bool:
    """Prints each error and the totals, and returns whether every shader compiled."""
    if page.evaluate(OPEN_DEVICE) is None:
        sys.exit("Chromium offers no WebGPU adapter on lavapipe.")

    failed = 0
    for path in shaders:
        source = path.read_text(encoding="utf-8")
        if re.search(r"\bsubgroup[A-Z]", source) and "enable subgroups;" not in source:
            source = "enable subgroups; " + source  # wgpu refuses this, so its shaders lack it.
        errors = compile_errors(page, source)
        failed += bool(errors)
        for error in errors:
            print(f"{path}:{error}")

    if not compile_errors(page, NON_UNIFORM_BARRIER):
        sys.exit("Chromium accepted a faulty shader, so its verdicts mean nothing; run this again.")
    print(f"{len(shaders) - failed} passed, {failed} failed")
    return failed == 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Compiles WGSL files in headless Chromium.")
    parser.add_argument("folder", type=Path, help="where WEFT_DUMP_SHADERS put the shaders")
    folder: Path = parser.parse_args().folder

    shaders = sorted(folder.glob("*.wgsl"))
    shaders = [path for path in shaders if not WIDE_TYPES.search(path.read_text(encoding="utf-8"))]
    if not shaders:
        sys.exit(f"There is no *.wgsl file in {folder}; run GPU tests with WEFT_DUMP_SHADERS set.")

    with tempfile.TemporaryDirectory() as scratch:
        # WebGPU needs a secure context. A file is one, and a blank tab is not.
        empty_page = Path(scratch) / "empty.html"
        empty_page.write_text("<!doctype html>", encoding="utf-8")
        try:
            page = on_lavapipe().new_page()
            page.goto(empty_page.as_uri())
            return 0 if check(page, shaders) else 1
        except BrowserError as error:
            sys.exit(f"Chromium failed: {error.message}")


if __name__ == "__main__":
    sys.exit(main())
