"""An OpenAI-compatible server on the loopback interface, with replaceable responses."""

import json
import math
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from relayloop.bench import calculate


def build_completion(logprobs=(), text="", finish_reason="stop"):
    """Return a response body. `logprobs` is a dictionary, or pairs in which a token may repeat."""
    pairs = logprobs.items() if isinstance(logprobs, dict) else logprobs
    top_logprobs = [{"token": token, "logprob": value} for token, value in pairs]
    choice = {
        "message": {"content": text},
        "logprobs": {"content": [{"top_logprobs": top_logprobs}]},
        "finish_reason": finish_reason,
    }
    return {"choices": [choice]}


def compute_exact_logprobs(prompt):
    """Return a distribution whose labels hold 90% of the probability, at the exact log odds."""
    log_odds = calculate(prompt)
    yes_logprob = math.log(0.9) - math.log1p(math.exp(-log_odds))
    return {"Yes": yes_logprob, "No": yes_logprob - log_odds, "The": math.log(0.1)}


def build_exact_completion(prompt, request):
    return build_completion(compute_exact_logprobs(prompt))


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            if self.path != "/tokenize":
                server.requests.append((request, self.headers))
            server.active_request_count += 1
            server.peak_concurrency = max(server.peak_concurrency, server.active_request_count)
        time.sleep(server.delay_seconds)
        if self.path == "/tokenize":
            response = server.tokenizer(request)
        else:
            response = server.responder(request["messages"][0]["content"], request)
        with server.lock:
            server.active_request_count -= 1
        status, body = response if isinstance(response, tuple) else (200, response)
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    """A running server. `responder(prompt, request)` returns a body or (status, body)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.responder = build_exact_completion
        self.tokenizer = lambda request: (404, {})
        self.delay_seconds = 0
        self.requests = []
        self.lock = threading.Lock()
        self.active_request_count = 0
        self.peak_concurrency = 0
        options = {"poll_interval": 0.01}
        threading.Thread(target=self.serve_forever, kwargs=options, daemon=True).start()

    def handle_error(self, *_):
        """Ignore the broken connection of a client that timed out."""
