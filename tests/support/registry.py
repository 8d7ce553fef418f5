"""An npm registry on 127.0.0.1 that serves the tarballs it is given, and takes none."""

import contextlib
import hashlib
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def registry(tarballs):
    """Gives its address, and the names of the packages whose tarballs have been fetched."""
    pages, fetched = {}, set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = pages.get(self.path, b"{}")
            if self.path.endswith(".tgz"):
                fetched.add(self.path.split("/")[1])
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for tarball in tarballs:
            with tarfile.open(tarball) as archive:
                manifest = json.load(archive.extractfile("package/package.json"))
            name, version = manifest["name"], manifest["version"]
            path = f"/{name}/-/{tarball.name}"
            pages[path] = tarball.read_bytes()
            manifest["dist"] = {"tarball": url + path, "shasum": hashlib.sha1(pages[path]).hexdigest()}
            listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
            pages[f"/{name}"] = json.dumps(listing).encode()
        threading.Thread(target=server.serve_forever).start()
        try:
            yield url, fetched
        finally:
            server.shutdown()
