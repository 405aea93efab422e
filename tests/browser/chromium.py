"""Starts headless Chromium on one of two software GPUs."""

import atexit
import functools
import json
import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, Playwright, sync_playwright

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("WEFT_PROGRAMS", ROOT / "build/release/bin"))
# Debian's. The program on PATH is a script that starts the one in here.
FOLDER = Path(os.environ.get("WEFT_CHROMIUM_FOLDER", "/usr/lib/chromium"))

# Names do not resolve, so no test can leave this machine.
FLAGS = ["--enable-unsafe-webgpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@functools.cache
def playwright() -> Playwright:
    started = sync_playwright().start()
    atexit.register(started.stop)
    return started


@functools.cache
def on_swiftshader() -> Browser:
    """As it comes: with subgroups, and no other optional feature."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        raise AssertionError("There is no chromium on PATH; install it.")
    return playwright().chromium.launch(executable_path=program, args=FLAGS)


@functools.cache
def on_lavapipe() -> Browser:
    """With f16 and matrix tiles too. It is a private copy, where WebGPU finds lavapipe_shim.cpp."""
    scratch = Path(tempfile.mkdtemp(prefix="weft-chromium-"))
    atexit.register(shutil.rmtree, scratch)
    copy = shutil.copytree(FOLDER, scratch / "chromium")

    # The rest of Chromium still draws with SwiftShader, which it finds through this manifest.
    name, manifest = "libvk_swiftshader.so", copy / "vk_swiftshader_icd.json"
    (copy / name).rename(copy / "libvk_original.so")
    manifest.write_text(manifest.read_text().replace(name, "libvk_original.so"))
    shutil.copy(PROGRAMS / "liblavapipe_shim.so", copy / name)

    lavapipe = Path(os.environ["VK_DRIVER_FILES"])
    library = lavapipe.parent / json.loads(lavapipe.read_text())["ICD"]["library_path"]
    return playwright().chromium.launch(
        executable_path=copy / "chromium",
        args=FLAGS,
        env=os.environ | {"WEFT_LAVAPIPE": str(library), "GALLIVM_PERF": "nopt"},
    )
