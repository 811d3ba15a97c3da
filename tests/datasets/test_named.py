"""Downloads, from a server on the loopback interface."""

import functools
import hashlib
import http.server
import shutil
import threading

import pytest

from gcl_dyn import InputError
from gcl_dyn.datasets import _named, fetch, load

CONTENT = b"u,v,t\n1,2,0\n2,3,1\n"


@pytest.fixture(autouse=True)
def registry(tmp_path, monkeypatch):
    served = tmp_path / "served"
    (served / "toy/raw").mkdir(parents=True)
    for place in (served, served / "toy/raw"):
        (place / "e.csv").write_bytes(CONTENT)
    for kind in ("zip", "gztar"):
        shutil.make_archive(str(served / "toy"), kind, served, "toy")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, checksum = (
            f"http://127.0.0.1:{server.server_port}/",
            hashlib.sha256(CONTENT).hexdigest(),
        )
        entries = dict(
            file=dict(url=url, sha256={"e.csv": checksum}),
            zip=dict(archive=url + "toy.zip", root="toy", sha256={"raw/e.csv": checksum}),
            tar=dict(archive=url + "toy.tar.gz", root="toy", sha256={"raw/e.csv": checksum}),
            gone=dict(url=url + "gone/", sha256={"e.csv": checksum}),
        )
        monkeypatch.setattr(_named, "_REGISTRY", entries)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GCL_DYN_DATA", str(tmp_path / "cache"))
        yield entries
        server.shutdown()


@pytest.mark.parametrize("name", ["file", "zip", "tar"])
def test_downloads_once(tmp_path, name):
    assert len(load(name)) == 2
    assert fetch(name, download=False) == tmp_path / "cache" / name


@pytest.mark.parametrize("name", ["file", "zip"])
def test_a_wrong_download_is_not_kept(tmp_path, registry, name):
    registry[name]["sha256"] = dict.fromkeys(registry[name]["sha256"], "0" * 64)
    with pytest.raises(InputError, match="SHA256"):
        fetch(name)
    assert not list((tmp_path / "cache").rglob("*.csv"))


def test_a_changed_file_is_refused_and_left_alone():
    (path := fetch("file") / "e.csv").write_text("mine")
    with pytest.raises(InputError, match="differs from the known copy"):
        fetch("file")
    assert path.read_text() == "mine"


@pytest.mark.parametrize("download", [True, False])
def test_offline_says_which_file_goes_where(tmp_path, registry, download):
    with pytest.raises(InputError) as caught:
        fetch("gone", tmp_path, download=download)
    assert f"{registry['gone']['url']}e.csv -> {tmp_path / 'gone/e.csv'}" in str(caught.value)
