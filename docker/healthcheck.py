"""Exits 0 if /health answers 200."""

import http.client
import os

port = int(os.environ["CABINPOSE_HTTP"].rpartition(":")[2])
connection = http.client.HTTPConnection("127.0.0.1", port, timeout=2)
connection.request("GET", "/health")
response = connection.getresponse()
print(response.read().decode())
raise SystemExit(0 if response.status == 200 else 1)
