import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from cohortaudit import Client, ServiceError


@contextmanager
def answering(*statuses):
    """A server that answers in turn; None drops the connection. Yields its URL and what it got."""
    left, seen = list(statuses), []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            seen.append((self.headers["idempotency-key"], body.count(b"PAR1")))
            if status := left.pop(0):
                self.send_response(status)
                self.send_header("content-type", "application/problem+json")
                self.end_headers()
                self.wfile.write(
                    json.dumps(
                        {
                            "id": "made",
                            "detail": "Fix this.",
                            "errors": [{"pointer": "/x", "detail": "Here."}],
                        }
                    ).encode()
                )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def test_a_retry_sends_the_whole_body_again_under_the_same_key():
    with answering(None, 503, 429, 201, 201) as (url, seen), Client(url) as client:
        assert [client.upload(pd.DataFrame({"a": [1]}))["id"] for _ in range(2)] == ["made"] * 2
    assert seen[:4] == [(seen[0][0], 2)] * 4
    assert seen[4][0] != seen[0][0]


def test_a_problem_is_raised_with_its_detail_and_not_retried():
    with (
        answering(422) as (url, seen),
        Client(url) as client,
        pytest.raises(ServiceError, match=r"^Fix this\.$") as caught,
    ):
        client.request("POST", "/v1/audits", json={})
    assert (caught.value.status, caught.value.errors, len(seen)) == (422, [("/x", "Here.")], 1)


def test_retries_come_to_an_end():
    with (
        answering(None, None) as (url, _),
        Client(url, retries=1) as client,
        pytest.raises(ServiceError, match="could not be reached"),
    ):
        client.request("POST", "/v1/audits", json={})
