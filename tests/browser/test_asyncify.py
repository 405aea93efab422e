"""The module's tests again, in a browser that lacks JSPI. They need the Asyncify build."""

import unittest

import test_module
from harness import SITE
from playwright.sync_api import Page, Route


def without_jspi(route: Route) -> None:
    response = route.fetch()
    route.fulfill(response=response, body="delete WebAssembly.Suspending;" + response.text())


class WithoutJspi(test_module.ModuleTest):
    def start(self, **options: object) -> Page:
        page = self.open()
        page.context.route("**/worker/main.js", without_jspi)
        page.evaluate(test_module.PRELUDE, options)
        self.assertEqual(page.evaluate("weft.device.build"), "asyncify")
        return page


class Inference(WithoutJspi, test_module.Inference):
    pass


class Training(WithoutJspi, test_module.Training):
    pass


class Failures(WithoutJspi, test_module.Failures):
    pass


def load_tests(_: unittest.TestLoader, tests: unittest.TestSuite, __: object) -> unittest.TestSuite:
    """`tools/web test --quick` leaves these out."""
    return tests if (SITE / "weft/worker/weft-asyncify.wasm").exists() else unittest.TestSuite()
