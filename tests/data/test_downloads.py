import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from releases import write_shapenet_text
from support import write_modelnet

from tfpoint.data import load, loading
from tfpoint.data.downloads import Archive
from tfpoint.errors import InputError


class Mirrors(BaseHTTPRequestHandler):
    """The path's first part says how the mirror behaves."""

    def do_GET(self):
        mirror = self.path.split("/")[1]
        self.server.asked.append(mirror)
        if mirror == "silent":
            return
        body = b"<html>Sign in</html>" if mirror == "html" else self.server.archive
        self.send_response(404 if mirror == "gone" else 200)
        if mirror != "unannounced":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if mirror in ("cut", "unannounced") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def offer(tmp_path, data_cache, monkeypatch):
    """Call it to serve a benchmark on loopback. It gives the list of mirrors that were asked."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), Mirrors)
    server.asked = []
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    write_modelnet(tmp_path / "modelnet40")
    write_shapenet_text(tmp_path / "shapenetpart", normals=True)

    def serve(name, *mirrors):
        server.archive = Path(
            shutil.make_archive(tmp_path / name, "zip", tmp_path, name)
        ).read_bytes()
        urls = tuple(f"http://127.0.0.1:{server.server_port}/{mirror}" for mirror in mirrors)
        archive = Archive(f"{name}.zip", hashlib.sha256(server.archive).hexdigest(), urls)
        monkeypatch.setitem(loading.BENCHMARKS, name, (loading.BENCHMARKS[name][0], archive.fetch))
        return server.asked

    yield serve
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(("name", "clouds"), [("ModelNet40", 12), ("shapenetpart", 6)])
def test_downloads_once_with_progress_on_stderr(offer, data_cache, capsys, name, clouds):
    asked = offer(name.lower(), "good")
    assert len(load(name).train) == clouds
    output = capsys.readouterr()
    assert (output.out, "Downloading" in output.err, "100%" in output.err) == ("", True, True)
    assert len(load(name).train) == clouds
    assert (asked, capsys.readouterr().err) == (["good"], "")
    assert not list(data_cache.rglob("*.zip"))


@pytest.mark.parametrize(
    ("mirror", "cause"),
    [
        ("cut", "was cut short"),
        ("unannounced", "wrong checksum"),
        ("html", "wrong checksum"),
        ("gone", r"refused \(404"),
        ("silent", "did not answer"),
    ],
)
def test_a_failed_download_is_one_line_and_leaves_nothing(offer, data_cache, mirror, cause):
    offer("modelnet40", mirror)
    with pytest.raises(InputError, match=rf"\ACannot download modelnet40\.zip: .*{cause}.*\Z"):
        load("modelnet40")
    assert not list((data_cache / "modelnet40").iterdir())
    offer("modelnet40", "good")
    assert len(load("modelnet40").train) == 12


def test_the_next_mirror_is_tried(offer):
    asked = offer("modelnet40", "html", "cut", "good", "gone")
    assert len(load("modelnet40").train) == 12
    assert asked == ["html", "cut", "good"]
