"""Uses the zip for Windows under Wine, in a folder with spaces and Cyrillic letters in its name.

WEFT_ZIP names the zip, WEFT_LINUX the program for Linux, and WEFT_TEST_DATA the public test data.
"""

import contextlib
import hashlib
import http.client
import http.server
import json
import os
import pty
import select
import shutil
import signal
import ssl
import struct
import subprocess
import tempfile
import termios
import threading
import time
import unittest
import zipfile
from pathlib import Path

DATA = Path(os.environ["WEFT_TEST_DATA"])
STORY = (DATA / "stories260K.greedy.txt").read_text()
LINUX = [os.environ["WEFT_LINUX"]]
PATIENCE = 60

TRAIN = ["train", "--data", "книга.txt", "--device", "cpu", "--layers", "1", "--width", "64"]
TRAIN += ["--steps", "600", "--save-every", "20", "--eval-every", "100"]
GREEDY = ["--temperature", "0", "--device", "cpu"]
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def on_drive(path):
    """The path as a user of Windows types it."""
    return "Z:" + str(path).replace("/", "\\")


def await_condition(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.005)


def ask(url, method, path, body=None):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=PATIENCE)
    connection.request(
        method, path, body and json.dumps(body), {"Content-Type": "application/json"}
    )
    with contextlib.closing(connection):
        response = connection.getresponse()
        return response.status, response.read().decode()


class Hub(http.server.BaseHTTPRequestHandler):
    """A hub with one file, owner/stories:stories.gguf."""

    contents = (DATA / "stories260K.gguf").read_bytes()

    def do_HEAD(self):
        exists = self.path.endswith("/stories.gguf")
        self.send_response(200 if exists else 404)
        self.send_header("X-Repo-Commit", "0123456789" * 4)
        self.send_header("Content-Length", str(len(self.contents) if exists else 0))
        if exists:
            self.send_header("ETag", f'"{hashlib.sha256(self.contents).hexdigest()}"')
        else:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return exists

    def do_GET(self):
        if self.do_HEAD():
            self.wfile.write(self.contents)

    def log_message(self, *_):
        pass


class Windows(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.top = Path(cls.enterClassContext(tempfile.TemporaryDirectory())) / "моя папка"
        zipfile.ZipFile(os.environ["WEFT_ZIP"]).extractall(cls.top)
        cls.windows = ["wine", str(cls.top / "weft/bin/weft.exe")]

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="работа и ", dir=self.top))
        shutil.copy(DATA / "stories260K.gguf", self.folder / "сказки.gguf")
        lines = (f"Уток пересекает нить {i * i % 97}.\r\n" for i in range(3000))
        (self.folder / "книга.txt").write_bytes("".join(lines).encode())
        self.variables = {name: value for name, value in os.environ.items() if "HF_" not in name}
        self.variables |= {"HF_HOME": on_drive(self.folder / "кэш"), "no_proxy": "127.0.0.1"}

    def start(self, *arguments, program=None, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [*(program or self.windows), *arguments],
            cwd=self.folder,
            env=self.variables,
            **(pipes | streams),
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def weft(self, *arguments, text="", status=0, program=None):
        """The program's output, or if it is to fail, its complaint."""
        process = self.start(*arguments, program=program)
        output, errors = process.communicate(text.encode(), timeout=10 * PATIENCE)
        self.assertEqual(process.returncode, status, errors.decode())
        return (errors if status else output).decode()

    def serve(self, *arguments):
        server = self.start(*arguments, "--port", "0", "--json")
        return server, json.loads(server.stdout.readline())["url"].removesuffix("/v1")

    def story(self, model, device="cpu"):
        flags = ["--max-tokens", "252", "--temperature", "0", "--device", device, "--json"]
        result = self.weft("generate", model, "--prompt", "Once upon a time", *flags)
        return "Once upon a time" + json.loads(result)["text"] + "\n"

    def metrics(self, run):
        path = self.folder / run / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def train_until(self, step, run, *flags, program=None):
        process = self.start(*TRAIN, "--out", run, *flags, program=program)
        await_condition(
            lambda: (
                process.poll() is not None
                or any(line["step"] >= step for line in self.metrics(run))
            )
        )
        self.assertIsNone(process.poll())
        return process

    def weights(self, run):
        return hashlib.sha256((self.folder / run / "model.safetensors").read_bytes()).hexdigest()

    def chat_model(self):
        self.weft("convert", "сказки.gguf", "--out", "беседа")
        (self.folder / "беседа/chat_template.jinja").write_text(TEMPLATE)
        return "беседа"

    def test_tells_the_story_on_each_device(self):
        for device in ("cpu", "webgpu", "vulkan"):
            with self.subTest(device):
                self.assertEqual(self.story(on_drive(self.folder / "сказки.gguf"), device), STORY)

    def test_converts_to_a_folder_and_back(self):
        self.weft("convert", "сказки.gguf", "--out", "папка модели")
        self.weft("convert", ".\\папка модели\\", "--out", "снова.gguf")
        self.assertEqual(self.story("снова.gguf"), STORY)

    def test_resumes_to_the_same_bits_after_kills_and_ctrl_c(self):
        self.weft(*TRAIN, "--out", "целый")
        for step in (50, 150, 250):
            process = self.train_until(step, "битый", "--resume")
            process.kill()
            self.assertEqual(process.wait(), -signal.SIGKILL)
        process = self.train_until(350, "битый", "--resume")
        process.send_signal(signal.SIGINT)
        self.assertIn("--resume", b"".join(process.communicate()).decode())
        self.weft("train", "--out", "битый", "--resume", "--device", "cpu")
        self.assertEqual(self.weights("битый"), self.weights("целый"))
        self.assertEqual(list((self.folder / "битый").rglob(".*.[ot][lm][dp]")), [])

    def test_locks_a_run_and_replaces_a_finished_one(self):
        process = self.train_until(10, "занят", "--steps", "100000")
        self.assertIn("in progress", self.weft("train", "--out", "занят", "--resume", status=1))
        process.kill()
        process.wait()
        self.weft(*TRAIN, "--out", "занят", "--overwrite")
        self.assertEqual(self.metrics("занят")[-1]["step"], 600)
        text = self.weft("generate", "занят", "--prompt", "Уток пер", "--max-tokens", "12", *GREEDY)
        self.assertIn("есекает нить", text)

    def test_a_run_moves_between_linux_and_windows(self):
        self.weft(*TRAIN, "--out", "целый", program=LINUX)
        expected = self.metrics("целый")[-1]["val_loss"]
        for run, first, second in (("туда", LINUX, None), ("обратно", None, LINUX)):
            with self.subTest(run):
                process = self.train_until(200, run, program=first)
                process.kill()
                process.wait()
                # Wine would find Linux's paths as they are, and another machine would not.
                self.folder = self.folder.rename(self.top / f"перенос {run}")
                self.weft("train", "--out", run, "--resume", "--device", "cpu", program=second)
                self.assertAlmostEqual(self.metrics(run)[-1]["val_loss"], expected, delta=1e-3)

    def test_an_adapter_finds_its_base_on_the_other_system(self):
        (self.folder / "text.txt").write_text(STORY * 20)
        flags = ["--model", "сказки.gguf", "--lora", "2", "--data", "text.txt", "--context", "32"]
        for run, first, second in (("туда", LINUX, None), ("обратно", None, LINUX)):
            with self.subTest(run):
                self.weft(
                    "train", *flags, "--steps", "20", "--device", "cpu", "--out", run, program=first
                )
                self.folder = self.folder.rename(self.top / f"адаптер {run}")
                prompt = ["--prompt", "Once upon a", "--max-tokens", "1"]
                self.assertIn("time", self.weft("generate", run, *prompt, *GREEDY, program=second))

    def test_serves_and_goes_on_when_its_model_is_replaced(self):
        server, url = self.serve("serve", "сказки.gguf", "--device", "cpu")
        port = url.rpartition(":")[2]
        complaint = self.weft("serve", "сказки.gguf", "--device", "cpu", "--port", port, status=1)
        self.assertIn("choose another --port", complaint)

        shutil.copy(self.folder / "сказки.gguf", self.folder / "копия.gguf")
        self.weft("convert", "копия.gguf", "--type", "q8_0", "--out", "сказки.gguf", "--overwrite")
        self.assertLess((self.folder / "сказки.gguf").stat().st_size, len(Hub.contents) / 2)

        request = {"prompt": "Once upon a time", "max_tokens": 252, "temperature": 0}
        reply = json.loads(ask(url, "POST", "/v1/completions", request)[1])
        self.assertEqual("Once upon a time" + reply["choices"][0]["text"] + "\n", STORY)
        self.assertIn("[DONE]", ask(url, "POST", "/v1/completions", request | {"stream": True})[1])
        server.send_signal(signal.SIGINT)
        self.assertEqual(server.wait(PATIENCE), 0)

    def test_the_site_gives_no_file_outside_its_folder(self):
        (self.folder / "сайт").mkdir()
        (self.folder / "сайт/index.html").write_text("hello")
        _, url = self.serve("web", "--site", "сайт")
        self.assertEqual(ask(url, "GET", "/"), (200, "hello"))
        (self.folder / "private.txt").write_text("mine")
        self.assertEqual(ask(url, "GET", "/%5C..%5Cprivate.txt")[0], 404)

    def test_chats_through_a_pipe(self):
        flags = ["--max-tokens", "8", *GREEDY]
        reply = self.weft("chat", self.chat_model(), *flags, text="Once upon a time\r\n")
        self.assertIn("there was a little girl", reply)

    def chat_in_console(self):
        """The process, and a function that types keys and then waits for texts on the screen."""
        model = self.chat_model()
        keyboard, console = pty.openpty()
        self.addCleanup(os.close, keyboard)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), console)
        arguments = ["chat", model, "--max-tokens", "8", *GREEDY]
        chat = self.start(*arguments, program=["setsid", "--ctty", *self.windows], **streams)
        os.close(console)

        def type_keys(keys, *awaited):
            os.write(keyboard, keys.encode())
            for text in awaited:
                screen = b""
                while text.encode() not in screen:
                    self.assertTrue(select.select([keyboard], [], [], PATIENCE)[0], screen)
                    screen += os.read(keyboard, 1)

        type_keys("", ">")
        # Wine takes over the terminal only when the program first reads from it.
        await_condition(lambda: not termios.tcgetattr(keyboard)[3] & termios.ICANON)
        return chat, type_keys

    def test_chats_in_a_console_that_edits_lines(self):
        chat, type_keys = self.chat_in_console()
        left, backspace = "\033[D", "\177"
        type_keys(f"Once upon a tiex{backspace}{left}m\r", "max-tokens", ">")
        type_keys("Привет 織\r", "max-tokens", ">")
        type_keys("/save разговор.jsonl\r", "\n", ">")
        type_keys("\004")
        self.assertEqual(chat.wait(PATIENCE), 0)
        saved = (self.folder / "разговор.jsonl").read_text()
        self.assertIn('"Once upon a time"', saved)
        self.assertIn('"Привет 織"', saved)

    def test_ctrl_c_at_the_prompt_does_not_end_the_chat(self):
        chat, type_keys = self.chat_in_console()
        type_keys("\003", "Ctrl-D", ">")
        self.assertIsNone(chat.poll())

    def test_trusts_a_certificate_only_if_the_system_does(self):
        key, certificate = self.folder / "key.pem", self.folder / "hub.pem"
        subject = ["-subj", "/CN=Mock hub", "-addext", "subjectAltName=IP:127.0.0.1"]
        files = ["-keyout", key, "-out", certificate]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
        subprocess.run([*command, *subject, *files], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        hub = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub))
        hub.handle_error = lambda *_: None  # A client that distrusts it hangs up.
        hub.socket = tls.wrap_socket(hub.socket, server_side=True)
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        self.addCleanup(hub.shutdown)
        self.variables["HF_ENDPOINT"] = f"https://127.0.0.1:{hub.server_port}"
        for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            self.variables.pop(name, None)

        name = "owner/stories:stories.gguf"
        self.assertIn("Cannot verify the certificate", self.weft("pull", name, status=1))

        # Windows keeps a user's certificates in the registry, each as property 32 of a record.
        encoded = ssl.PEM_cert_to_DER_cert(certificate.read_text())
        record = struct.pack("<III", 32, 1, len(encoded)) + encoded
        store = "HKCU\\Software\\Microsoft\\SystemCertificates\\Root\\Certificates\\"
        entry = store + hashlib.sha1(encoded).hexdigest().upper()
        registry = ["wine", "reg"]
        self.weft(
            "add",
            entry,
            "/v",
            "Blob",
            "/t",
            "REG_BINARY",
            "/d",
            record.hex(),
            "/f",
            program=registry,
        )
        self.addCleanup(subprocess.run, [*registry, "delete", entry, "/f"], capture_output=True)
        self.assertEqual(self.story(name), STORY)

    def test_downloads_into_a_cache_without_links(self):
        hub = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub))
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        self.variables["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        self.assertEqual(self.story("owner/stories:stories.gguf"), STORY)
        hub.shutdown()

        # Python's client keeps such a cache in the same way: the file itself is in the snapshot.
        repository = self.folder / "кэш/hub/models--owner--stories"
        file = repository / "snapshots" / ("0123456789" * 4) / "stories.gguf"
        self.assertFalse(file.is_symlink())
        self.assertEqual(file.read_bytes(), Hub.contents)
        self.assertEqual(list((repository / "blobs").iterdir()), [])

        self.variables["HF_HUB_OFFLINE"] = "1"
        self.assertEqual(self.story("owner/stories:stories.gguf"), STORY)
        self.assertIn("owner/stories:stories.gguf", self.weft("list"))
        self.weft("rm", "owner/stories", "--yes")
        self.assertFalse(repository.exists())


if __name__ == "__main__":
    unittest.main()
