"""Uses a deployment through its gateway, with the token in $TOKEN.

client.py URL ask WORD         has the agent ask to run confinement.sh, in a prompt with the word; prints the session
client.py URL finish SESSION   approves that, and checks what the command printed
client.py URL turn WORD        does both
client.py URL search WORD      waits until a search finds the word
"""

import json
import os
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

PATIENCE_SECONDS = 180
T = TypeVar("T")


class Refused(Exception):
    pass


class Gateway:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.token = token
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, {"Authorization": f"Bearer {self.token}"})
        with self.opener.open(request, timeout=PATIENCE_SECONDS) as response:
            envelope = json.load(response)
        if envelope["code"] != 0:
            raise Refused(f"{path}: {envelope['code']} {envelope['msg']}")
        return envelope["data"]


def eventually(what: str, attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    problem = None
    while time.monotonic() < deadline:
        try:
            if result := attempt():
                return result
        except (Refused, OSError) as error:
            problem = error
        time.sleep(0.5)
    sys.exit(f"FAILED: waited in vain for {what} ({problem})")


def pending_approval(gateway: Gateway, session: str) -> str:
    path = f"/sessions/{session}/approvals?status=pending"
    return eventually("an approval", lambda: gateway.call(path)["items"])[0]["approval_id"]


def ask(gateway: Gateway, word: str) -> str:
    eventually("the engine", lambda: gateway.call("/sessions"))
    session = gateway.call("/sessions", {"metadata": {"cwd": "/workspace"}})["id"]
    script = Path(__file__).with_name("confinement.sh").read_text()
    gateway.call(f"/sessions/{session}/prompts", {"content": [{"type": "text", "text": f"# {word}\n{script}"}]})
    pending_approval(gateway, session)
    return session


def finish(gateway: Gateway, session: str) -> str:
    path = f"/sessions/{session}"
    gateway.call(f"{path}/approvals/{pending_approval(gateway, session)}", {"decision": "approved"})
    eventually("the turn's end", lambda: not gateway.call(path)["busy"])

    items = gateway.call(f"{path}/transcript?agent_id=main")["items"]
    [ended] = [item for item in items if item["kind"] == "turn"]
    frames = [frame for step in ended["steps"] for frame in step["frames"]]
    outputs = [frame["output"].strip() for frame in frames if frame["kind"] == "tool"]
    if (ended["state"], outputs) != ("completed", ["usable"]):
        sys.exit(f"FAILED: the turn is {ended['state']}, and its commands printed {outputs}")
    return "A turn ran Bash, which could work and reached no secret"


def turn(gateway: Gateway, word: str) -> str:
    return finish(gateway, ask(gateway, word))


def search(gateway: Gateway, word: str) -> str:
    eventually(f"a hit for {word}", lambda: gateway.call("/search", {"query": word, "role": "user"})["items"])
    return f"A search found {word}"


if __name__ == "__main__":
    url, action, argument = sys.argv[1:]
    actions = {"ask": ask, "finish": finish, "turn": turn, "search": search}
    print(actions[action](Gateway(url, os.environ["TOKEN"]), argument))
