"""A local HTTP server that misbehaves as its paths say. It also answers as a forward proxy."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

FIRST, REST = b"first", b"-rest"


class Server(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.arrived = threading.Event()
        self.resume = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self.resume.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.arrived.set()
        url = urlsplit(self.path)
        self.extra = dict(parse_qsl(url.query, keep_blank_values=True))
        _, action, *arguments = url.path.split("/")
        getattr(self, f"serve_{action or 'status'}")(*arguments)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass

    def begin(self, status, headers):
        """The query's parameters become headers."""
        self.send_response_only(int(status))
        for name, value in (headers | self.extra).items():
            self.send_header(name, value)
        self.end_headers()

    def serve_status(self, status=200):
        self.begin(status, {"Content-Length": len(FIRST + REST)})
        if self.command != "HEAD":
            self.wfile.write(FIRST + REST)

    def serve_hang(self, status=200):
        self.server.resume.wait()
        self.serve_status(status)

    def serve_drop(self):
        self.close_connection = True

    def serve_garbage(self):
        self.wfile.write(b"this is not HTTP\r\n\r\n")
        self.close_connection = True

    def serve_body(self, framing, ending, status=200):
        """Half a body; then `cut` hangs up, `pause` waits and goes on, `late-cut` does both."""
        chunked = framing == "chunked"
        length = {"Content-Length": len(FIRST + REST)}
        self.begin(status, {"Transfer-Encoding": "chunked"} if chunked else length)
        self.wfile.write(b"5\r\n%s\r\n" % FIRST if chunked else FIRST)
        if ending != "cut":
            self.server.resume.wait()
        if ending == "pause":
            self.wfile.write(b"5\r\n%s\r\n0\r\n\r\n" % REST if chunked else REST)
        else:
            self.close_connection = True

    def serve_digest(self, status):
        if "Authorization" in self.headers:
            self.serve_status(status)
        else:
            self.extra["WWW-Authenticate"] = 'Digest realm="r", nonce="n", qop="auth"'
            self.serve_status(401)
