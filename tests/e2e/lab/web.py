"""Serves the current folder on every address of the lab, in the plain and over TLS, and prints both ports.

/to/URL redirects. A POST is a model's: it answers with the key that it got, with the status in the
query, and sends a second line only once the file `go` exists. Each request is a line of `log`.
"""
import http.server, os, ssl, threading, time


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        with open("log", "a") as log:
            print(self.headers["host"].split(":")[0], self.path, *self.headers.get_all("via", []), file=log)

    def do_GET(self):
        if not self.path.startswith("/to/"):
            return super().do_GET()
        self.send_response(302)
        self.send_header("location", self.path[len("/to/"):])
        self.send_header("content-length", 0)
        self.end_headers()

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        path, _, status = self.path.partition("?")
        key = self.headers["x-api-key"] or self.headers["authorization"]
        # Backwards, a key gets past all redaction.
        first_line = f"{path} {key if status else key and key[::-1]}\n".encode()
        self.send_response(int(status or 200))
        self.send_header("content-length", len(first_line + b"end\n"))
        self.end_headers()
        self.wfile.write(first_line)
        while "slow" in self.headers and not os.path.exists("go"):
            time.sleep(0.01)
        self.wfile.write(b"end\n")


servers = [http.server.ThreadingHTTPServer(("", 0), Handler) for _ in range(2)]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("server.pem", "server.key")
servers[1].socket = tls.wrap_socket(servers[1].socket, server_side=True)
for server in servers:
    threading.Thread(target=server.serve_forever).start()
print(*(server.server_port for server in servers), flush=True)
