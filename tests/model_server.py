"""A server on loopback that answers as OpenAI's chat completions do, from a script."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says(content, finish_reason="stop", usage=(1000, 100), **message):
    choice = {"index": 0, "finish_reason": finish_reason}
    choice["message"] = {"role": "assistant", "content": content, **message}
    body = {"id": "1", "object": "chat.completion", "model": "m", "choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return answers(200, json.dumps(body))


def writes(code, **options):
    return says(f"Certainly!\n```python\n{code}```\nGood luck.", **options)


def answers(status, text="", **headers):
    def reply(handler):
        handler.send_response(status)
        given = {"Content-Type": "application/json", "Content-Length": len(text.encode())}
        for name, value in (given | {k.replace("_", "-"): v for k, v in headers.items()}).items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(text.encode())

    return reply


def drips(handler):
    """Never silent for long, and never done."""
    answers(200, Content_Length=10**6)(handler)
    for _ in range(200):
        handler.wfile.write(b" ")
        time.sleep(0.05)


def hangs_up(handler):
    handler.connection.close()


@contextmanager
def serving(*script, models=("tiny",)):
    """The server has `url`, and `requests` with each one's body, key and time."""
    replies = list(script)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answers(200, json.dumps({"data": [{"id": name} for name in models]}))(self)

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            key = self.headers["Authorization"]
            server.requests.append(body | {"key": key, "path": self.path, "at": time.monotonic()})
            with suppress(OSError):
                (replies.pop(0) if replies else answers(400, "The script has ended."))(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/v1", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
