"""ONNX and TorchScript networks give what they give alone, and neither runs code nor reads other files."""

import pickle
import zipfile

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from footwork.errors import UserError
from footwork.formats.policy_file import open_graph
from tests.foreign.samples import assert_same_targets, imported, lab_code, lab_config, network

pytestmark = pytest.mark.filterwarnings("ignore")  # torch has deprecated both of these exporters


class Normalizer(nn.Module):
    def __init__(self):
        super().__init__()
        self.eps = 0.01
        self.register_buffer("mean", torch.randn(1, 45))
        self.register_buffer("std", torch.rand(1, 45) + 0.5)

    def forward(self, x):
        return (x - self.mean) / (self.std + self.eps)


def mlp():
    middle = [nn.ELU(0.7, inplace=True), nn.LeakyReLU(0.2), nn.SiLU(), nn.GELU(), nn.SELU(), nn.Identity()]
    return nn.Sequential(
        Normalizer(), nn.Linear(45, 8), *middle, nn.LayerNorm(8), nn.Linear(8, 12), nn.Tanh()
    )


def clipped():
    """A trace leaves out the arguments that have their default values, such as these limits of -1 and 1."""
    first = nn.Linear(45, 8)
    nn.init.normal_(first.weight)
    return nn.Sequential(first, nn.Hardtanh(-2, 1), nn.Linear(8, 8), nn.Hardtanh(-1, 1), nn.Linear(8, 12))


class Lstm(nn.Module):
    """It keeps its state in buffers, which were not zero when it was saved."""

    def __init__(self):
        super().__init__()
        self.scale, self.rnn, self.head = Normalizer(), nn.LSTM(45, 5, 2), nn.Linear(5, 12)
        self.register_buffer("hidden", torch.rand(2, 1, 5))
        self.register_buffer("cell", torch.rand(2, 1, 5))

    def forward(self, x):
        x, (hidden, cell) = self.rnn(self.scale(x).unsqueeze(0), (self.hidden, self.cell))
        self.hidden[:] = hidden
        self.cell[:] = cell
        return self.head(x.squeeze(0))


class Gru(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.GRU(45, 5, 2), nn.Linear(5, 12)
        self.register_buffer("hidden", torch.zeros(2, 1, 5))

    def forward(self, x):
        x, hidden = self.rnn(x.unsqueeze(0), self.hidden)
        self.hidden = hidden
        return self.head(x.squeeze(0))


class OpenLstm(Lstm):
    def forward(self, x, hidden, cell):
        x, (hidden, cell) = self.rnn(x.unsqueeze(0), (hidden, cell))
        return self.head(x.squeeze(0)), hidden, cell


def as_tensor(observation):
    return torch.tensor(observation, dtype=torch.float32)[None]


def traced(module):
    return torch.jit.trace(module, torch.zeros(1, 45))


@pytest.mark.parametrize(
    ("make", "save"),
    [
        (mlp, torch.jit.script),
        (mlp, traced),
        (clipped, traced),
        (Lstm, torch.jit.script),
        (Gru, torch.jit.script),
    ],
)
def test_torchscript_is_translated_without_being_loaded(tmp_path, monkeypatch, make, save):
    torch.manual_seed(0)
    save(make().eval()).save(tmp_path / "policy.pt")
    with monkeypatch.context() as patch:
        patch.delattr(torch.jit, "load")
        policy = imported(tmp_path, tmp_path / "policy.pt", lab_config())

    def deploy_code():
        module = torch.jit.load(tmp_path / "policy.pt")
        return lab_code(lambda x: module(as_tensor(x))[0].numpy())

    with torch.no_grad(), torch.jit.optimized_execution(False):
        assert_same_targets(policy, deploy_code)


@torch.no_grad()
def test_a_recurrent_onnx_network_for_one_robot_runs_a_batch(tmp_path):
    module, zeros = OpenLstm(), (torch.zeros(2, 1, 5), torch.zeros(2, 1, 5))
    names = {"input_names": ["obs", "h_in", "c_in"], "output_names": ["actions", "h_out", "c_out"]}
    torch.onnx.export(module, (torch.zeros(1, 45), *zeros), tmp_path / "a.onnx", dynamo=False, **names)

    def deploy_code():
        memory = list(zeros)

        def actor(observation):
            action, *memory[:] = module(as_tensor(observation), *memory)
            return action[0].numpy()

        return lab_code(actor)

    assert_same_targets(imported(tmp_path, tmp_path / "a.onnx", lab_config()), deploy_code)


class Writer(nn.Module):
    def __init__(self, path):
        super().__init__()
        self.path, self.head = str(path), nn.Linear(45, 12)

    def forward(self, x):
        torch.save(x, self.path)
        return self.head(x)


class Maker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_code_in_an_archive_runs(tmp_path):
    ran, path = tmp_path / "ran", tmp_path / "policy.pt"
    torch.jit.script(Writer(ran)).save(path)
    with pytest.raises(UserError, match="save"):
        imported(tmp_path, path, lab_config())
    with zipfile.ZipFile(path, "w") as file:
        for name in ("data", "constants"):
            file.writestr(f"policy/{name}.pkl", pickle.dumps(Maker(ran)))
    with pytest.raises(UserError, match=r"Python object _?io\.open"):
        imported(tmp_path, path, lab_config())
    torch.save(Maker(ran), path)
    with pytest.raises(UserError, match="training checkpoint"):
        imported(tmp_path, path, lab_config())
    assert not ran.exists()


def with_weights_in(folder, location):
    model = network(45)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, 0, 45 * 12 * 4)
    (folder / location).write_bytes(model.graph.initializer[0].raw_data)
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "policy.onnx").write_bytes(model.SerializeToString())
    return folder / "policy.onnx"


def test_weights_beside_the_network_go_into_the_file(tmp_path):
    path = with_weights_in(tmp_path, "policy.onnx.data")
    assert_same_targets(imported(tmp_path, path, lab_config()), lab_code)


@pytest.mark.parametrize("location", ["other.bin", "../other.bin"])
def test_other_files_are_read_only_if_the_user_names_them(tmp_path, monkeypatch, location):
    (folder := tmp_path / "exported").mkdir()
    monkeypatch.chdir(folder)
    path = with_weights_in(folder, location)
    with pytest.raises(UserError, match="--weights"):
        imported(folder, path, lab_config())
    with pytest.raises(UserError):
        open_graph(path)
    assert_same_targets(imported(folder, path, lab_config(), weights=location), lab_code)


def test_a_link_to_another_folder_is_not_followed(tmp_path):
    (folder := tmp_path / "exported").mkdir()
    (folder / "policy.onnx.data").symlink_to(tmp_path / "private")
    with pytest.raises(UserError, match="--weights"):
        imported(folder, with_weights_in(folder, "policy.onnx.data"), lab_config())


def test_broken_networks_are_refused(tmp_path):
    noisy, diverged, path = network(45), network(45), tmp_path / "policy.onnx"
    noisy.graph.node[1].op_type = "RandomNormalLike"
    diverged.graph.initializer[0].raw_data = np.full((45, 12), np.nan, np.float32).tobytes()
    cases = {"RandomNormalLike": noisy, "not finite": diverged, "gives 11 actions": network(45, 11)}
    cases = {words: x.SerializeToString() for words, x in cases.items()}
    for words, contents in (cases | {"cut short": cases["not finite"][:200], "neither ONNX": b""}).items():
        path.write_bytes(contents)
        with pytest.raises(UserError, match=words):
            imported(tmp_path, path, lab_config())
