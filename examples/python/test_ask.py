"""Runs ask.py, and the grpcurl commands of docs/grpc.md, against the engine in $MYELIN_BIN and a scripted model."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
PATIENCE_SECONDS = 120
COMMAND = "echo ran >> proof"


class ScriptedModel(BaseHTTPRequestHandler):
    """Asks the lent clock, runs a command, and then quotes the clock. Without a clock it only greets."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        has_clock = any(tool["function"]["name"] == "Clock" for tool in request["tools"])
        deltas: list[dict[str, object]]
        if not results and not has_clock:
            deltas = [{"content": "Hello."}]
        elif len(results) < 2:
            name, arguments = [("Clock", {"zone": "UTC"}), ("Bash", {"command": COMMAND})][len(results)]
            function = {"name": name, "arguments": json.dumps(arguments)}
            deltas = [{"tool_calls": [{"index": 0, "id": f"call_{name}", "function": function}]}]
        else:
            deltas = [{"content": text} for text in ("🕰 It is ", results[0], "\x1b[2J")]
        choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for data in [*(json.dumps({"choices": [choice]}) for choice in choices), "[DONE]"]:
            self.wfile.write(f"data: {data}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class AgainstAnEngine(unittest.TestCase):
    def setUp(self) -> None:
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.project = scratch / "project"
        self.project.mkdir()
        model = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel))
        threading.Thread(target=model.serve_forever).start()
        self.addCleanup(model.shutdown)
        self.binary = str(Path(os.environ["MYELIN_BIN"]).resolve())
        self.address = f"127.0.0.1:{free_port()}"
        self.environment = {
            "PATH": f"{Path(self.binary).parent}:{os.environ['PATH']}",
            "HOME": str(scratch),
            "MYELIN_MODEL": "scripted",
            "OPENAI_API_KEY": "sk-scripted",
            "OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1",
        }

    def shell(self, script: str) -> subprocess.CompletedProcess[str]:
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(
            command,
            check=False,
            env=self.environment,
            cwd=self.project,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def succeed(self, script: str) -> str:
        outcome = self.shell(script)
        self.assertEqual(outcome.returncode, 0, outcome.stdout + outcome.stderr)
        return outcome.stdout + outcome.stderr

    def start(self, command: list[str], **variables: str) -> subprocess.Popen[str]:
        pipe, environment = subprocess.PIPE, self.environment | variables
        process = self.enterContext(
            subprocess.Popen(
                command, env=environment, cwd=self.project, stdin=pipe, stdout=pipe, stderr=pipe, text=True
            )
        )
        self.addCleanup(process.kill)
        return process

    def start_engine(self, *flags: str) -> subprocess.Popen[str]:
        ops = f"127.0.0.1:{free_port()}"
        engine = self.start([self.binary, "engine", "--listen", self.address, "--ops-listen", ops, *flags])
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.shell(f"myelin probe --ops-listen {ops}").returncode != 0:
            if engine.poll() is not None:
                self.fail(engine.communicate()[1])
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)
        return engine

    def ask(self, *flags: str, role: str = "operator") -> subprocess.Popen[str]:
        token = self.shell(f"myelin token create t{time.monotonic_ns()} --role {role}").stdout
        command = [sys.executable, str(HERE / "ask.py"), "what time is it?", "--address", self.address, *flags]
        client = self.start(command, MYELIN_TOKEN=token)
        watchdog = threading.Timer(PATIENCE_SECONDS, client.kill)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        return client

    def assert_finishes(self, client: subprocess.Popen[str], answer: str, proof: str) -> None:
        output, errors = client.communicate(answer)
        self.assertEqual(client.returncode, 0, errors)
        self.assertRegex(output, r"\A🕰 It is 20\d\d-[-T:.\d]+\+00:00\\x1b\[2J\n\Z")
        self.assertEqual("".join(file.read_text() for file in self.project.glob("proof")), proof)

    def assert_fails(self, client: subprocess.Popen[str], code: str) -> None:
        self.assertIn(code, client.communicate()[1])
        self.assertEqual(client.returncode, 1)

    def documented(self, heading: str) -> str:
        """The shell blocks of one section, aimed at this test's engine."""
        section = (HERE / "../../docs/grpc.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
        return "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).replace("127.0.0.1:58700", self.address)

    def test_the_command_runs_only_if_it_is_approved(self) -> None:
        self.start_engine()
        self.assert_finishes(self.ask(), answer="n\n", proof="")
        self.assert_finishes(self.ask(), answer="y\n", proof="ran\n")

    def test_a_viewer_is_told_that_it_may_not(self) -> None:
        self.start_engine()
        self.assert_fails(self.ask(role="viewer"), "PERMISSION_DENIED")

    def test_it_goes_on_after_the_engine_is_killed(self) -> None:
        engine, client = self.start_engine(), self.ask()
        assert client.stderr
        self.assertTrue(any(COMMAND in line for line in client.stderr), "nothing was asked")
        engine.kill()
        engine.wait()
        self.start_engine()
        self.assert_finishes(client, answer="y\n", proof="ran\n")

    def test_mutual_tls_as_documented(self) -> None:
        certificates, serve, call = re.split(
            r"^(myelin engine(?:.*\\\n)*.*\n)", self.documented("TLS"), flags=re.MULTILINE
        )
        self.succeed(certificates)
        self.start_engine(*serve.replace("\\\n", "").split()[4:])
        self.assertIn('"version"', self.succeed(call))
        self.assert_fails(self.ask("--ca=ca.pem"), "UNAVAILABLE")
        self.assert_finishes(self.ask("--ca=ca.pem", "--cert=client.pem", "--key=client.key"), "y\n", "ran\n")

    def test_the_documented_grpcurl_commands(self) -> None:
        self.start_engine()
        output = self.succeed(self.documented("With grpcurl"))
        for expected in ("myelin.v1.LendingService", '"SERVING"', '"snapshot"', '"replay"', "SESSION_NOT_FOUND"):
            self.assertIn(expected, output)


if __name__ == "__main__":
    unittest.main()
