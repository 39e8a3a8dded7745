"""`import` of a published model, from a local server that stands in for its hosts."""

import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import torch

from auto_avsr.seeded_lm import small_lm
from helpers import cli
from small_models import small_checkpoint, subword_folder
from vsr_sdk import BackboneError
from vsr_train.backbones import published
from vsr_train.backbones.auto_avsr import import_checkpoint
from vsr_train.backbones.backbone import load_backbone
from vsr_train.backbones.download import PinnedFile, download_folder

NAME, WEIGHTS = "lrs3-19.1", "/checkpoint/model.pth"


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    root = tmp_path_factory.mktemp("hosted")
    (root / "checkpoint").mkdir()
    torch.save(small_checkpoint("old"), root / "checkpoint/model.pth")
    (root / "checkpoint/model.json").write_text('[0, 41, {"rel_pos_type": "latest"}]')
    small_lm(root / "lm")
    subword_folder(root / "tokenizer")
    return root


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        state = self.server.state
        if not self.path.startswith("/cdn/"):  # as Hugging Face does
            self.send_response(302)
            self.send_header("Location", f"/cdn{self.path}")
            return self.end_headers()
        path, start = self.path.removeprefix("/cdn"), int(self.headers["Range"][len("bytes=") : -1])
        state.asked.append((path, start))
        body, sent = state.files[path][start if state.ranges else 0 :], None
        if path == WEIGHTS and state.cuts and not (sent := state.cuts.pop(0)):
            return self.send_error(503)
        self.send_response(206 if state.ranges else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:sent])
        return None

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(hosted, tmp_path, monkeypatch):
    """`cuts` is how many bytes of the checkpoint each request gets, with 0 for an error."""
    files = {f"/{path.parent.name}/{path.name}": path.read_bytes() for path in hosted.glob("*/*")}
    listener = HTTPServer(("127.0.0.1", 0), Handler)
    listener.state = SimpleNamespace(files=files, asked=[], cuts=[], ranges=True)
    real, local = published.PUBLISHED[NAME], {}
    for part in ("checkpoint", "lm", "tokenizer"):
        pinned = {
            path.name: PinnedFile(path.stat().st_size, hashlib.sha256(path.read_bytes()).hexdigest())
            for path in (hosted / part).iterdir()
        }
        url = f"http://127.0.0.1:{listener.server_port}/{part}"
        local[part] = replace(getattr(real, part), url=url, files=pinned)
    monkeypatch.setitem(published.PUBLISHED, NAME, replace(real, **local))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
    yield listener.state
    listener.shutdown()
    listener.server_close()


def starts(server):
    return [start for path, start in server.asked if path == WEIGHTS]


def test_the_name_brings_everything_once_and_shows_its_progress(server, tmp_path):
    said = cli("import", NAME, "--out", tmp_path / "avsr")
    assert said.stderr.index("NON-COMMERCIAL") < said.stderr.index("downloading LRS3_V_WER19.1/model.pth")
    backbone = load_backbone(tmp_path / "avsr")
    assert backbone.network.decoder_spec.lm and "NON-COMMERCIAL" in backbone.card
    assert sorted(path for path, _ in server.asked) == sorted(server.files)
    cli("import", NAME, "--out", tmp_path / "again")
    assert len(server.asked) == len(server.files)


def test_the_terms_come_before_any_request(server, tmp_path):
    def stop(progress):
        raise KeyboardInterrupt(progress.note)

    with pytest.raises(KeyboardInterrupt, match="NON-COMMERCIAL"):
        import_checkpoint(NAME, None, tmp_path / "avsr", on_progress=stop)
    assert not server.asked


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes_at_once_and_in_a_later_run(server, tmp_path, ranges):
    server.cuts = [1000, 500, 0]
    with pytest.raises(BackboneError, match=r"stopped at 1,500 of .*503.*again to resume"):
        import_checkpoint(NAME, None, tmp_path / "avsr")
    assert not (tmp_path / "avsr").exists()
    server.ranges = ranges
    import_checkpoint(NAME, None, tmp_path / "avsr")
    assert starts(server) == [0, 1000, 1500, 1500]


def test_a_file_with_another_hash_is_deleted_and_never_opened(server, tmp_path):
    whole = server.files[WEIGHTS]
    server.files[WEIGHTS] = bytes(len(whole) + 100)
    with pytest.raises(BackboneError, match="not have the pinned SHA-256"):
        import_checkpoint(NAME, None, tmp_path / "avsr")
    assert not list(download_folder().glob("LRS3*/model.pth*"))


def test_a_download_that_was_damaged_later_is_fetched_again(server, tmp_path):
    import_checkpoint(NAME, None, tmp_path / "avsr")
    (download_folder() / "LRS3_V_WER19.1/model.pth").write_bytes(bytes(len(server.files[WEIGHTS])))
    import_checkpoint(NAME, None, tmp_path / "again")
    assert starts(server) == [0, 0]


def test_what_the_user_brings_is_checked_first_and_not_downloaded(server, hosted, tmp_path):
    with pytest.raises(BackboneError, match="no such file"):
        import_checkpoint(NAME, None, tmp_path / "avsr", lm=str(tmp_path / "mistyped.pth"))
    assert not server.asked
    import_checkpoint(
        NAME, hosted / "tokenizer", tmp_path / "avsr", lm=str(small_lm(tmp_path / "own", seed=2))
    )
    assert {path.split("/")[1] for path, _ in server.asked} == {"checkpoint"}


def test_a_mistyped_name_lists_the_names(server, tmp_path):
    assert NAME in cli("import", "lrs3", "--out", tmp_path / "avsr", status=1).stderr
    assert not server.asked
