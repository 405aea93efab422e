"""Runs a script in any browser, with no automation library: the page posts its result back."""

import http.server
import json
import queue
import subprocess
import threading
from pathlib import Path
from typing import Any

PAGE = """<!doctype html><script type="module">
const report = (it) => fetch("/result", {method: "POST", body: JSON.stringify(it)});
import("/script.js").then((it) => it.default(ARGUMENTS))
  .then((value) => report({value}), (error) => report({error: `${error}\\n${error.stack}`}));
</script>"""


def run_in_browser(
    command: list[str], site: Path, files: dict[str, Path], arguments: object, timeout: float
) -> Any:
    """What the default export of `files["/script.js"]` gives for `arguments`.

    `command` starts the browser once the address is added. `files` are served beside `site`.
    """
    results: queue.Queue[Any] = queue.Queue()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path: str) -> str:
            return str(files.get(path) or super().translate_path(path))

        def do_GET(self) -> None:
            if self.path != "/":
                super().do_GET()
                return
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(PAGE.replace("ARGUMENTS", json.dumps(arguments)).encode())

        def do_POST(self) -> None:
            results.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    def handler(*connection: Any) -> Handler:
        return Handler(*connection, directory=str(site))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        with subprocess.Popen([*command, address]) as browser:
            try:
                result = results.get(timeout=timeout)
            except queue.Empty:
                raise RuntimeError(f"the page gave no result in {timeout} s") from None
            finally:
                browser.terminate()
                server.shutdown()
    if "error" in result:
        raise RuntimeError(result["error"])
    return result["value"]
