"""Gives Myelin's agent a task over gRPC: streams its answer, asks before it acts, and lends it a tool."""

import argparse
import json
import os
import queue
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import grpc
from google.protobuf.text_format import MessageToString

from myelin.v1 import interactions_pb2 as interactions
from myelin.v1 import lending_service_pb2 as lending
from myelin.v1 import session_service_pb2 as sessions
from myelin.v1.content_pb2 import ContentPart
from myelin.v1.events_pb2 import Event
from myelin.v1.lending_service_pb2_grpc import LendingServiceStub
from myelin.v1.session_pb2 import PERMISSION_MODE_MANUAL, Terms
from myelin.v1.session_service_pb2_grpc import SessionServiceStub
from myelin.v1.timeline_pb2 import PROMPT_STATE_BLOCKED, TEXT_KIND_ANSWER

DEADLINE_SECONDS = 30
RECONNECTS = 60
CLOCK = lending.LentTool(
    name="Clock",
    description="The current time in an IANA time zone.",
    parameters_json=json.dumps({"type": "object", "properties": {"zone": {"type": "string"}}, "required": ["zone"]}),
)


def tell_time(call: lending.LentToolCall) -> lending.ToolAnswer:
    try:
        text, is_error = datetime.now(ZoneInfo(json.loads(call.input_json)["zone"])).isoformat(), False
    except (KeyError, OSError, TypeError, ValueError):
        text, is_error = "zone must be a name such as Europe/Paris", True
    return lending.ToolAnswer(call=call.call, content=[ContentPart(text=text)], is_error=is_error)


def printable(text: str) -> str:
    """What a model writes must not steer the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)


class Task:
    """One prompt in a session of its own. It remembers enough to go on after the connection is lost."""

    def __init__(self, channel: grpc.Channel, token: str, folder: str, prompt: str) -> None:
        self.sessions, self.lending = SessionServiceStub(channel), LendingServiceStub(channel)
        self.auth = (("authorization", f"Bearer {token}"),)
        created = self.sessions.CreateSession(
            sessions.CreateSessionRequest(cwd=folder), metadata=self.auth, timeout=DEADLINE_SECONDS
        )
        self.session_id = created.session.id
        self.submission = sessions.SubmitPromptRequest(
            session_id=self.session_id,
            prompt_id=uuid.uuid4().hex,
            content=[ContentPart(text=prompt)],
            terms=Terms(permission_mode=PERMISSION_MODE_MANUAL, withheld_tools=["AskUserQuestion"]),
        )
        self.position = 0
        self.shown = ""
        self.decisions: dict[str, bool] = {}

    def run(self) -> str | None:
        """Returns why the task failed, if it did."""
        failures = 0
        while True:
            before = self.position
            try:
                with self.lend_clock():
                    return self.follow()
            except grpc.RpcError as error:
                failures = failures + 1 if self.position == before else 0
                may_pass = error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED)
                if not may_pass or failures == RECONNECTS:
                    raise
                time.sleep(1)

    @contextmanager
    def lend_clock(self) -> Iterator[None]:
        requests: queue.SimpleQueue[lending.LendRequest | None] = queue.SimpleQueue()
        requests.put(lending.LendRequest(offer=lending.Offer(session_id=self.session_id, tools=[CLOCK])))
        responses = self.lending.Lend(iter(requests.get, None), metadata=self.auth)

        def serve() -> None:
            # The watch fails for the same reason, and reports it.
            with suppress(grpc.RpcError):
                for response in responses:
                    if response.HasField("tool_call"):
                        requests.put(lending.LendRequest(tool_answer=tell_time(response.tool_call)))

        try:
            for refusal in next(responses).receipt.refused_tools:
                sys.exit(f"the tool was refused: {refusal.reason}")
            threading.Thread(target=serve, daemon=True).start()
            yield
        finally:
            requests.put(None)

    def events(self) -> Iterator[Event]:
        """The stored events that were missed, and then the live ones. The two may overlap."""
        request = sessions.WatchSessionRequest(session_id=self.session_id)
        watch = self.sessions.WatchSession(iter([request]), metadata=self.auth)
        next(watch)  # After this snapshot, no update is missed.
        # The prompt's id makes this safe to repeat.
        with tolerating(grpc.StatusCode.ALREADY_EXISTS):
            self.sessions.SubmitPrompt(self.submission, metadata=self.auth, timeout=DEADLINE_SECONDS)
        if self.position:
            missed = sessions.ListEventsRequest(session_id=self.session_id, after_position=self.position)
            for commit in self.sessions.ListEvents(missed, metadata=self.auth):
                yield from commit.events
        for response in watch:
            yield from (update.event for update in response.updates.updates)

    def follow(self) -> str | None:
        for event in self.events():
            if event.position <= self.position:
                continue
            if event.interaction_opened.HasField("approval"):
                self.decide(event.interaction_opened)
            elif event.prompt_submitted.prompt.state == PROMPT_STATE_BLOCKED:
                return "a hook refused the prompt"
            elif event.agent_id == "main" and event.HasField("turn_ended"):
                ended = event.turn_ended
                return "the turn was cancelled" if ended.HasField("cancelled") else ended.failure.message or None
            elif event.agent_id == "main":
                self.show(event)
            self.position = event.position
        return "the engine closed the stream"

    def show(self, event: Event) -> None:
        """Deltas are not stored, so the recorded reply fills in any that were missed."""
        delta = event.text_delta
        if delta.kind == TEXT_KIND_ANSWER and delta.offset == len(self.shown.encode("utf-16-le")) // 2:
            print(printable(delta.text), end="", flush=True)
            self.shown += delta.text
        elif event.HasField("reply_recorded"):
            blocks = (frame.text for frame in event.reply_recorded.frames)
            whole = "".join(block.text for block in blocks if block.kind == TEXT_KIND_ANSWER)
            if whole or self.shown:
                print(printable(whole[len(self.shown) :]), flush=True)
            self.shown = ""

    def decide(self, asked: interactions.Interaction) -> None:
        if asked.id not in self.decisions:
            details = MessageToString(asked.approval.plan.display, as_utf8=True)
            print(printable(f"{details}Allow {asked.approval.tool_name}? [y/N]"), file=sys.stderr, flush=True)
            self.decisions[asked.id] = sys.stdin.readline().strip().lower() in ("y", "yes")
        decision = interactions.DECISION_APPROVED if self.decisions[asked.id] else interactions.DECISION_REJECTED
        request = sessions.ResolveApprovalRequest(
            session_id=self.session_id, approval_id=asked.id, response=interactions.ApprovalResponse(decision=decision)
        )
        # Another client may have answered first.
        with tolerating(grpc.StatusCode.FAILED_PRECONDITION):
            self.sessions.ResolveApproval(request, metadata=self.auth, timeout=DEADLINE_SECONDS)


@contextmanager
def tolerating(code: grpc.StatusCode) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        if error.code() != code:
            raise


def connect(address: str, ca: Path | None, cert: Path | None, key: Path | None) -> grpc.Channel:
    options = [
        ("grpc.keepalive_time_ms", 30_000),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.max_reconnect_backoff_ms", 2_000),
        ("grpc.max_receive_message_length", -1),
    ]
    if not (ca or cert) and address.startswith(("127.0.0.1:", "[::1]:", "localhost:", "unix:")):
        return grpc.insecure_channel(address, options)
    ca_pem, key_pem, cert_pem = (file.read_bytes() if file else None for file in (ca, key, cert))
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(ca_pem, key_pem, cert_pem), options)


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="The token is read from MYELIN_TOKEN.")
    parser.add_argument("prompt")
    parser.add_argument("--address", default="127.0.0.1:58700", help="TLS is used unless it is loopback")
    parser.add_argument("--folder", default=os.getcwd(), help="the workspace, on the engine's machine")
    parser.add_argument("--ca", type=Path, help="use TLS, and trust this CA in place of the usual ones")
    parser.add_argument("--cert", type=Path, help="a client certificate, for mutual TLS")
    parser.add_argument("--key", type=Path, help="its private key")
    flags = parser.parse_args()
    token = os.environ.get("MYELIN_TOKEN", "").strip() or parser.error("MYELIN_TOKEN is not set")
    if bool(flags.cert) != bool(flags.key):
        parser.error("--cert and --key go together")
    try:
        with connect(flags.address, flags.ca, flags.cert, flags.key) as channel:
            failure = Task(channel, token, flags.folder, flags.prompt).run()
    except grpc.RpcError as error:
        failure = f"{error.code().name}: {error.details()}"
    except OSError as error:
        failure = str(error)
    return failure and printable(failure)


if __name__ == "__main__":
    sys.exit(main())
