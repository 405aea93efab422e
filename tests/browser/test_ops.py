"""The op table through the `browser` driver. The native test program judges the results."""

import base64
import os
import re
import subprocess
import tempfile
from pathlib import Path

from chromium import on_lavapipe
from harness import PROGRAMS, SCRATCH, BrowserTest
from playwright.sync_api import Worker

# SwiftShader does about 0.2 GFLOP/s.
LARGEST_INPUT = int(os.environ.get("WEFT_BROWSER_LARGEST_INPUT", "2048"))
DEVICES = os.environ.get("WEFT_BROWSER_DEVICES", "browser").split(",")


class OpTest(BrowserTest):
    def assert_right(self, worker: Worker, trials: list[tuple[str, str]]) -> None:
        """Each trial is the name of a case, and that of one of the probe's devices."""
        results = Path(tempfile.mkdtemp(dir=SCRATCH))
        for name, device in trials:
            with self.subTest(name=name, device=device):
                file = worker.evaluate("(it) => probe.compute(...it)", [name, device])
                (results / f"{name}_{device}".replace("-", "_")).write_bytes(base64.b64decode(file))

        verdict = subprocess.run(
            [PROGRAMS / "ops_test", "--gtest_filter=Browser.*", "--gtest_brief=1"],
            env=os.environ | {"WEFT_BROWSER_RESULTS": str(results)},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(verdict.returncode, 0, verdict.stdout)
        passed = re.search(r"PASSED  \] (\d+)", verdict.stdout)
        self.assertEqual(passed and int(passed[1]), len(trials))


class OpTable(OpTest):
    def test_small_cases_equal_the_cpu(self) -> None:
        worker = self.open_probe()
        cases = worker.evaluate("probe.cases()")
        names = [name for name, it in cases.items() if it["size"] <= LARGEST_INPUT]
        self.assertGreater(len(names), len(cases) / 2)
        names = [name for name in names if not cases[name]["method"]]
        self.assert_right(worker, [(name, device) for device in DEVICES for name in names])


class OptionalFeatures(OpTest):
    browser = staticmethod(on_lavapipe)

    def test_bytes_short_sums_and_matrix_tiles_equal_the_cpu(self) -> None:
        worker = self.open_probe()
        self.assertLessEqual(
            {"f16", "int8-dot", "matrix"}, set(worker.evaluate("probe.features()"))
        )
        cases = worker.evaluate("probe.cases()")
        rounded = [(name, it["method"]) for name, it in cases.items() if it["method"]]
        tiled = [(it, "browser") for it in cases if re.match("(matmul|packed).*(mixed|bf16)", it)]
        self.assertTrue(rounded and tiled)
        self.assert_right(worker, rounded + tiled)
