"""A server on loopback that answers as a mirror of S3 and of the datasets' sites would."""

import hashlib
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlparse

import pandas as pd


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        url, server = urlparse(self.path), self.server
        path, query = unquote(url.path[1:]), parse_qs(url.query)
        server.asked.append((path, self.headers["Range"]))
        server.connections.add(self.client_address)
        time.sleep(server.delay)
        if (refusal := server.refuse(path, query)) is not None:
            return self.answer(503, b"", refusal)
        body = self.listing(path, query) if "prefix" in query else server.files.get(path)
        if body is None:
            return self.answer(404, b"", {})
        start, cut = int((self.headers["Range"] or "bytes=0-")[6:-1]), server.cuts.pop(path, None)
        self.close_connection |= bool(cut)
        return self.answer(206 if start else 200, body[start:], {}, cut)

    def answer(self, status, body, headers, cut=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:cut])

    def listing(self, bucket, query):
        files, start = self.server.files, int(query.get("continuation-token", [0])[0])
        keys, end = (
            sorted(key for key in files if key.startswith(bucket + query["prefix"][0])),
            start + self.server.page,
        )
        items = "".join(
            f"<Contents><Key>{key.removeprefix(bucket)}</Key><Size>{len(files[key])}</Size>"
            f'<ETag>"{hashlib.md5(files[key]).hexdigest()}"</ETag></Contents>'
            for key in keys[start:end]
        )
        more = f"<NextContinuationToken>{end}</NextContinuationToken>" * (end < len(keys))
        return f'<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{items}{more}</ListBucketResult>'.encode()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serving(page=1, delay=0):
    """`refuse` may be set to a function that gives the headers of a 503, or None to answer."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.files, server.cuts, server.asked, server.connections = {}, {}, [], set()
        server.page, server.delay, server.refuse = page, delay, lambda path, query: None
        server.mirror = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def made_up_series(count, files):
    """Rows like the index's, and each series' files by their place on the server."""
    names = [f"series{number}" for number in range(count)]
    rows = pd.DataFrame({"PatientID": names, "SeriesInstanceUID": names, "crdc_series_uuid": names})
    rows = rows.assign(collection_id="c", aws_bucket="b", license_short_name="CC0", series_size_MB=0.01 * files)
    paths = [f"s3.amazonaws.com/b/{name}/{number}.dcm" for name in names for number in range(files)]
    return rows, {path: path.encode() * 250 for path in paths}
