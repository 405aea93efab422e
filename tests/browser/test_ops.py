"""The op table through the `browser` driver. The native test program judges the results."""

import base64
import os
import re
import subprocess

from harness import PROGRAMS, SCRATCH, BrowserTest

# SwiftShader does about 0.2 GFLOP/s.
LARGEST_INPUT = int(os.environ.get("WEFT_BROWSER_LARGEST_INPUT", "2048"))
DEVICES = os.environ.get("WEFT_BROWSER_DEVICES", "browser").split(",")


class OpTable(BrowserTest):
    def test_small_cases_equal_the_cpu(self) -> None:
        worker = self.open_probe()
        sizes = worker.evaluate("probe.cases()")
        names = [name for name, size in sizes.items() if size <= LARGEST_INPUT]
        self.assertGreater(len(names), len(sizes) / 2)
        results = SCRATCH / "ops"
        results.mkdir()
        for device in DEVICES:
            for name in names:
                with self.subTest(name=name, device=device):
                    file = worker.evaluate("(it) => probe.compute(...it)", [name, device])
                    (results / f"{name}_{device}").write_bytes(base64.b64decode(file))

        verdict = subprocess.run(
            [PROGRAMS / "ops_test", "--gtest_filter=Browser.*", "--gtest_brief=1"],
            env=os.environ | {"WEFT_BROWSER_RESULTS": str(results)},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(verdict.returncode, 0, verdict.stdout)
        passed = re.search(r"PASSED  \] (\d+)", verdict.stdout)
        self.assertEqual(passed and int(passed[1]), len(names) * len(DEVICES))
