"""Answers each request on port 8000 with a few matrix products, and ends after /quit."""

from http.server import BaseHTTPRequestHandler, HTTPServer

import torch  # type: ignore[import-not-found]

weights = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16) / 90


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        state = torch.ones(512, 8192, device="cuda", dtype=torch.bfloat16)
        for _ in range(16):
            state = torch.tanh(state @ weights)
        answer = f"{state.mean().item():.3f}\n"
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())
        if self.path == "/quit":
            raise SystemExit


HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
