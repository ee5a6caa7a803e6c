"""A small shop to try the flow against. It also creates the database: `python shop_server.py`."""

import json
import sqlite3
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ORDERS = {
    "A1": {"category": "kitchen", "total": 24.5, "days_old": 6, "earlier_refunds": 0},
    "A2": {"category": "furniture", "total": 480, "days_old": 12, "earlier_refunds": 0},
    "A3": {"category": "food", "total": 9, "days_old": 2, "earlier_refunds": 1},
}
refunds: dict[str, object] = {}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        order = ORDERS.get(self.path.removeprefix("/orders/"))
        self.reply(200 if order else 404, order or {"error": "no such order"})

    def do_POST(self) -> None:
        refund = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.reply(200, refunds.setdefault(self.headers["idempotency-key"], refund))

    def reply(self, status: int, body: object) -> None:
        if self.headers["authorization"] != "Bearer example-token":
            status, body = 401, {"error": "wrong token"}
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    with closing(sqlite3.connect(Path(__file__).with_name("books.db"))) as books:
        books.execute("create table if not exists refunds (order_id primary key, amount)")
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8600), Shop)
    print(f"The shop is at http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
