"""Gives Schemathesis real ids, so that its requests get past "not found", and a check for the code 50001."""

import atexit
import json
import threading
import time
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from subprocess import run
from tempfile import mkdtemp
from urllib.parse import quote

import requests
import schemathesis

HOME = Path("/tmp/home")
MODEL_URL = "http://127.0.0.1:58000/v1"
CONFIG = f"""default_model = "mock"
providers.mock = {{ type = "openai", base_url = "{MODEL_URL}", api_key = "mock" }}
models.mock = {{ provider = "mock" }}
"""
CHOICES = [{"label": "Red"}, {"label": "Blue"}]
# What the model calls when it gets each of these prompts.
CALLS = {
    "write": ("Write", {"path": "notes.txt", "content": "changed\n"}),
    "task": ("Bash", {"command": "sleep 20", "run_in_background": True, "description": "Sleep"}),
    "approval": ("Bash", {"command": "touch asked"}),
    "question": ("AskUserQuestion", {"questions": [{"question": "Which?", "options": CHOICES}]}),
}
# Values that Schemathesis seldom tries, and that a file system, a parser or a sum may not take.
EXTREMES = {
    str: ["a\0b", "/\0", "x" * 300, "/x" * 3000, "notes.txt/x", "../x", "/", ".git", "(", "[", "-x", " "],
    int: [0, 1, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1, -(2**63)],
}
# Hypothesis resets the global generator before each example, which would make every choice the same.
dice = Random(0)


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"]))).get("messages")
        if not messages:
            return self.send_error(400)
        delta, finish = {"content": "Done."}, "stop"
        if call := CALLS.get(str(messages[-1]["content"])):
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            delta = {"tool_calls": [{"index": 0, "id": f"call_{len(messages)}", "function": function}]}
            finish = "tool_calls"
        chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


def api(path, body=None, **options):
    method = "GET" if body is None and not options else "POST"
    headers = {"authorization": f"Bearer {(HOME / 'server.token').read_text().strip()}"}
    url = f"http://127.0.0.1:58627/api/v1{path}"
    reply = requests.request(method, url, json=body, headers=headers, timeout=40, **options).json()
    assert reply["code"] == 0, f"{path}: {reply}"
    return reply["data"]


def make_project():
    root = Path(mkdtemp(dir="/tmp/work"))
    (root / "notes.txt").write_text("first\n")
    skill = root / ".agents/skills/greet"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Greets\n---\nGreet $ARGUMENTS.\n")
    run(["git", "init", "-q", root], check=True)
    return str(root)


def restore_settings():
    (HOME / "mcp.json").write_text(json.dumps({"mcpServers": {"mock": {"command": "true"}}}))
    config = HOME / "config.toml"
    if not config.exists() or config.read_text() != CONFIG:
        config.write_text(CONFIG)
        time.sleep(1)


def make_scene(route):
    """Makes a session that has what `route` acts on. Returns values by the names of the fields that take them."""
    restore_settings()
    root = make_project()
    created = api("/sessions", {"metadata": {"cwd": root}, "agent_config": {"permission_mode": "yolo"}})
    session = f"/sessions/{created['id']}"
    upload = api("/files", files={"file": ("a.txt", b"attached")})["id"]

    def prompt(text, **fields):
        prompt_id = api(f"{session}/prompts", {"content": [{"type": "text", "text": text}], **fields})["prompt_id"]
        api(f"{session}:wait", {})
        return prompt_id

    prompt("write")
    attached = api(f"{session}/prompts", {"content": [{"type": "file", "file_id": upload}]})
    api(f"{session}:wait", {})
    scene = {
        **dict.fromkeys(["workspace_id", "workspace", "workspace.id"], created["workspace_id"]),
        **dict.fromkeys(["model", "alias", "provider_id", "name"], "mock"),
        **dict.fromkeys(["root", "cwd"], root),
        "session_id": created["id"],
        "ids": [created["id"]],
        "roots": [root],
        "path": "notes.txt" if "/sessions/" in route else f"{root}/notes.txt",
        "paths": ["notes.txt", "."],
        "file_id": attached["content"][0]["file_id"] if "/media/" in route else upload,
        "message_id": attached["prompt_id"],
        "agent_id": "main",
        "turn_id": 0,
        "skill_name": "greet",
    }
    if route.endswith(("fs:list", "fs:browse")):
        scene["path"] = root
    if "/tasks" in route:
        prompt("task")
        scene["task_id"] = api(f"{session}/tasks")["items"][0]["id"]
    if "/terminals" in route:
        scene["terminal_id"] = api(f"{session}/terminals", {})["id"]
    if "/questions" in route:
        prompt("question")
        scene["question_id"] = api(f"{session}/questions?status=pending")["items"][0]["question_id"]
    if any(part in route for part in ["/approvals", "/prompts:", "/prompts/", "/snapshot"]):
        prompt("approval", permission_mode="manual")
        scene["approval_id"] = api(f"{session}/approvals?status=pending")["items"][0]["approval_id"]
        scene["prompt_id"] = prompt("queued")
        scene["prompt_ids"] = [scene["prompt_id"]]
    return scene


def valid_body(label, scene):
    """For the routes whose fields depend on each other, so that chance alone gets no request accepted."""
    name = f"n{dice.getrandbits(32)}"
    provider = {"id": name, "type": "openai", "base_url": MODEL_URL, "models": [{"model": "m", "max_context_size": 9}]}
    server = {"name": name, "transport": "stdio", "command": "true"}
    parts = [{"type": "text", "text": name}, {"type": "file", "path": "notes.txt", "name": name}]
    return {
        "POST /api/v1/sessions": {"workspace_id": scene["workspace_id"]},
        "POST /api/v1/sessions/{session_id}/prompts": {"content": parts},
        "POST /api/v1/sessions/{session_id}/runtime": {"runtime_id": "local"},
        "POST /api/v1/sessions/{session_id}/fs:mkdir": {"path": name},
        "POST /api/v1/fs:mkdir": {"path": f"{scene['root']}/{name}"},
        "POST /api/v1/providers": provider,
        "PUT /api/v1/providers/{provider_id}": provider,
        "POST /api/v2/mcp/servers": server,
        "PUT /api/v2/mcp/servers/{name}": server,
        "POST /api/v2/mcp/servers:test": {"server": server},
    }.get(label)


def plant(values, scene):
    """Replaces some values, at any depth, with the scene's. What may be an address leads to the model."""
    if isinstance(values, list):
        for item in values:
            plant(item, scene)
    elif isinstance(values, dict):
        for name, value in values.items():
            if str(name).lower().endswith("url") and ":" in str(value):
                values[name] = MODEL_URL
            elif name in scene and dice.random() < 0.6:
                values[name] = scene[name]
            elif type(value) in EXTREMES and dice.random() < 0.05:
                values[name] = dice.choice(EXTREMES[type(value)])
            else:
                plant(value, scene)


scenes = {}
codes = defaultdict(Counter)


@schemathesis.hook
def before_call(context, case, kwargs):
    # A route may delete its scene or break the settings, so the next one gets its own.
    label = case.operation.label
    if label not in scenes:
        scenes.clear()
        scenes[label] = make_scene(case.operation.path)
    scene = scenes[label]
    for name, value in case.path_parameters.items():
        chosen = [scene.get(name, value), value, quote(dice.choice(EXTREMES[str]), safe="")]
        case.path_parameters[name] = dice.choices(chosen, [8, 1, 1])[0]
    if isinstance(case.body, dict) and (valid := valid_body(label, scene)) and dice.random() < 0.6:
        case.body = valid | dict(dice.sample(list(case.body.items()), min(1, len(case.body))))
    plant([case.query, case.body], scene)


@schemathesis.check
def no_internal_error(context, response, case):
    is_envelope = "json" in response.headers.get("content-type", [""])[0]
    reply = response.json() if is_envelope and "content-disposition" not in response.headers else {}
    if case.method.lower() == case.operation.method:
        codes[case.operation.label][reply.get("code", 0 if response.status_code < 300 else response.status_code)] += 1
    assert reply.get("code", 0) < 50000, f"code {reply['code']}: {reply['msg']}"


@atexit.register
def report():
    print(f"\n{sum(0 in seen for seen in codes.values())} of {len(codes)} routes succeeded at least once. The others:")
    for label, seen in sorted(codes.items()):
        if 0 not in seen:
            print(f"  {label} {dict(seen)}")


threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 58000), Model).serve_forever, daemon=True).start()
