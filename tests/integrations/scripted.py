"""A local server that gives whatever answers a test has lined up, for the SDKs of services."""

import json
import struct
import zlib
from dataclasses import dataclass, field

from .server import Handler, Server


@dataclass
class Answer:
    """With a list of chunks the body is chunked, and a chunk may be CUT or PAUSE."""

    status: int = 200
    body: bytes | dict | list = b""
    headers: dict = field(default_factory=dict)
    missing: int = 0  # bytes that Content-Length promises in vain


CUT, PAUSE = object(), object()
HANG, DROP = Answer(), Answer()


class Scripted(Server):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = Player
        self.answers = []
        self.headers = []
        self.bodies = []

    def gives(self, *answers):
        """The last answer is repeated."""
        self.answers = list(answers)


class Player(Handler):
    def do_GET(self):
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.server.requests.append(self.path)
        self.server.headers.append(self.headers)
        answers, self.extra = self.server.answers, {}
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if answer is HANG:
            self.server.resume.wait()
        if answer is HANG or answer is DROP:
            self.close_connection = True
        elif isinstance(answer.body, list):
            self.begin(answer.status, {"Transfer-Encoding": "chunked"} | answer.headers)
            self.send_chunks(answer.body)
        else:
            body, headers = answer.body, answer.headers
            if isinstance(body, dict):
                body, headers = (
                    json.dumps(body).encode(),
                    {"Content-Type": "application/json"} | headers,
                )
            self.begin(answer.status, {"Content-Length": len(body) + answer.missing} | headers)
            self.wfile.write(body)
            self.close_connection = bool(answer.missing)

    do_POST = do_PUT = do_GET

    def send_chunks(self, chunks):
        for chunk in [*chunks, b""]:
            if chunk is CUT:
                self.close_connection = True
                return
            if chunk is PAUSE:
                self.server.resume.wait()
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))


AWS_EVENTS = {"Content-Type": "application/vnd.amazon.eventstream"}


def aws_event(kind, name, payload):
    """One message of AWS's binary event stream. `kind` is "event" or "exception"."""
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f"!B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
        for k, v in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack("!I", zlib.crc32(message))
