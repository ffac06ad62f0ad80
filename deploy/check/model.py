"""An OpenAI chat server on loopback. It runs each prompt as a Bash command, and then says that it did."""

import json
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def reply_to(messages: list[dict[str, Any]]) -> tuple[dict[str, Any], str]:
    """The delta and the finish reason."""
    last = messages[-1]
    if last["role"] != "user":
        return {"content": "The command has run."}, "stop"
    content = last["content"]
    command = content if isinstance(content, str) else content[0]["text"]
    function = {"name": "Bash", "arguments": json.dumps({"command": command})}
    return {
        "tool_calls": [{"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}]
    }, "tool_calls"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.headers.get("Authorization", "").startswith("Bearer not-for-tools"):
            self.send_error(401, "the provider key did not reach the engine")
            return
        delta, reason = reply_to(request["messages"])
        chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())

    def log_request(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
