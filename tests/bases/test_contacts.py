"""footwork contacts only what the user named. Every server here is the test's own, on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import onnx
import pytest

from footwork.errors import UserError
from footwork.formats.vla.base import BaseFile
from footwork.formats.vla.text_encoder import DEFAULT_ENCODER
from footwork.policies.bases import BaseSettings, open_base, openpi
from footwork.policies.bases.opening import SHIPPED_BASE, hub_offline, require_local
from footwork.sim2real.runtime.vision.fetching import fetch
from tests.formats.arms import ARM, random_view


@pytest.fixture
def redirect():
    """Two servers, of which the first redirects to the second, and the requests that reach the second."""
    reached = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            reached.extend([self.path] * (self.server is second))
            self.send_response(302 if self.server is first else 404)
            self.send_header("Location", f"{self.path[1:]}://127.0.0.1:{second.server_port}/")
            self.send_header("Content-Length", "0")
            self.send_header("Connection", "close")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as first, HTTPServer(("127.0.0.1", 0), Handler) as second:
        for server in (first, second):
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{first.server_port}", reached
        first.shutdown()
        second.shutdown()


def test_neither_a_base_nor_a_camera_is_followed_to_another_server(redirect, monkeypatch):
    monkeypatch.setenv(openpi.API_KEY_VARIABLE, "made-up")
    address, reached = redirect
    with pytest.raises(UserError, match="cannot connect"):
        open_base(f"ws://{address}/ws", ARM, BaseSettings())
    with pytest.raises(UserError, match="which the rig file does not name"):
        fetch(f"http://{address}/http")
    assert reached == []


def test_only_a_base_on_this_computer_may_be_named_by_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/base").mkdir(parents=True)
    for local in ("shipped", "runs/base", "runs/typo", "gone/base.onnx", str(tmp_path), ""):
        require_local(local)
    for remote in ("someone/policy", "WS://127.0.0.1:9", "wss://me:secret@127.0.0.1:9/?key=secret"):
        with pytest.raises(UserError, match="give it as --base") as refusal:
            require_local(remote)
        assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(("encoder", "fetched"), [("someone/encoder", False), (DEFAULT_ENCODER, True)])
def test_a_base_file_has_only_the_default_encoder_downloaded(tmp_path, monkeypatch, encoder, fetched):
    def download(repository, _, local_files_only=False):
        asked.append((repository, not local_files_only))
        raise FileNotFoundError

    asked, model = [], onnx.load(SHIPPED_BASE)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for entry in model.metadata_props:
        entry.value = entry.value.replace(DEFAULT_ENCODER, encoder)
    onnx.save(model, tmp_path / "base.onnx")
    base = BaseFile(tmp_path)
    with pytest.raises(UserError, match="cannot load" if fetched else f"hf download {encoder}"):
        base(random_view(1, cameras=base.cameras))
    assert asked == [(encoder, fetched)]


def test_the_hub_is_offline_for_what_a_policys_files_name_unless_the_user_says_so(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    with hub_offline():
        assert huggingface_hub.is_offline_mode()
    assert not huggingface_hub.is_offline_mode()
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    with hub_offline():
        assert not huggingface_hub.is_offline_mode()
