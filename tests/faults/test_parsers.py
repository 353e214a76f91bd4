"""Seeded properties of our own parsers: what is written is read back, and damage is refused in one line.

The parsers of motions, logs and packets have theirs beside their other tests.
"""

import json
import re
import zipfile
from copy import deepcopy
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from footwork import UserError
from footwork.formats.settings import file as settings_file
from footwork.policies.bases import openpi
from footwork.robots.importing import mjcf, urdf, xml_text
from footwork.robots.importing.notes import Notes
from footwork.sim2real.foreign import torchscript
from footwork.sim2real.foreign.stacks import read_layout
from footwork.workflows import sweep_space
from footwork.workflows.teleoperation.journal import Journal, Step
from tests.foreign import samples
from tests.importing import files

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
finite = st.floats(-1e9, 1e9)
ODD_WORDS = ("", "0", "-1", "nan", "1e999", "x", "1 2", "1,5", "\n", "<", '"', "é", "\0", "9" * 30)
ODD_VALUES = (None, True, 0, -1, 0.5, 10**30, float("nan"), "", "x", [], [[]], [None], [0, 0], {}, {"x": 1})


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusals(read, damage, count):
    """Count the refusals of `count` damaged inputs. Any other error fails the test."""
    chance, refused = Random(0), 0
    for _ in range(count):
        try:
            read(damage(chance))
        except UserError as error:
            assert str(error).isprintable(), error
            refused += 1
    return refused


def with_odd_word(text, chance):
    start, end = chance.choice([x.span() for x in re.finditer(r"[-\w.]+|\S", text)])
    return text[:start] + chance.choice(ODD_WORDS) + text[end:]


def with_odd_value(values, chance):
    """One value at any depth is replaced or removed."""
    values = inner = deepcopy(values)
    while True:
        key = chance.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
        if not (isinstance(inner[key], dict | list) and inner[key]) or chance.random() < 0.2:
            break
        inner = inner[key]
    if chance.random() < 0.2:
        del inner[key]
    else:
        inner[key] = chance.choice(ODD_VALUES)
    return values


@seeded
@given(
    st.lists(st.text(st.characters(categories=("L", "N", "P", "S", "Zs"))), min_size=1, max_size=4),
    st.sampled_from(("utf-8", "utf-8-sig", "utf-16", "utf-32")),
)
def test_xml_gives_the_attributes_that_were_written_and_their_lines(names, encoding):
    lines = (ElementTree.tostring(ElementTree.Element("link", name=x), "unicode") for x in names)
    text = "\r\n".join(['<?xml version="1.0" encoding="latin-1"?>', "<robot>", *lines, "</robot>"])
    found = [(x.get("name"), x.place) for x in xml_text.read(files.write("a.xml", text.encode(encoding)))]
    assert found == [(name, f"a.xml, line {line}") for line, name in enumerate(names, 3)]


@pytest.mark.parametrize(
    ("reader", "text"), [(urdf, files.arm()), (mjcf, files.mjcf())], ids=["urdf", "mjcf"]
)
def test_a_damaged_description_is_read_or_refused(reader, text):
    def read(damaged):
        reader.read(xml_text.read(path := files.write("bot.xml", damaged)), path, (), Notes())

    assert 50 < refusals(read, lambda chance: with_odd_word(text, chance), 150) < 150


@pytest.mark.parametrize(
    "text", ['{"a": {"b": [1, 0.5]}, "c": "d"}', 'c = "d"\n[a]\nb = [1, 0.5]\n'], ids=len
)
def test_damaged_settings_are_read_or_refused(text):
    def read(damaged):
        assert isinstance(settings_file.read(files.write("settings", damaged)), dict)

    assert 30 < refusals(read, lambda chance: with_odd_word(text, chance), 100) < 100


@pytest.mark.parametrize("config", [samples.lab_config, samples.gym_config, samples.holosoma_config])
def test_another_stacks_damaged_configuration_is_refused_or_gives_finite_gains(config, monkeypatch):
    def read(values):
        monkeypatch.setattr(yaml, "load", lambda *_: values)  # which is the library's, and slow
        layout = read_layout(None, path, samples.MOTORS, samples.MOTORS)
        assert not re.search(r"\bnan\b", repr(layout))

    path = files.write("deploy.yaml", "")
    assert 50 < refusals(read, lambda chance: with_odd_value(config(), chance), 200) < 200


@pytest.mark.filterwarnings("ignore")  # torch has deprecated TorchScript
def test_a_torchscript_archive_with_damaged_code_or_data_is_translated_or_refused():
    torch.jit.script(torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ELU())).save("good.pt")
    with zipfile.ZipFile("good.pt") as archive:
        members = {name: archive.read(name) for name in archive.namelist() if "debug" not in name}

    def damage(chance):
        name = chance.choice([x for x in members if x.endswith((".py", "data.pkl"))])
        data = with_odd_word(members[name].decode("latin-1"), chance).encode("latin-1")
        with zipfile.ZipFile("bad.pt", "w") as archive:
            for member in (members | {name: data}).items():
                archive.writestr(*member)
        return Path("bad.pt")

    assert 20 < refusals(torchscript.translate, damage, 60) < 60


@seeded
@given(st.lists(finite | st.lists(st.integers(), max_size=3), min_size=1, max_size=4), finite, finite)
def test_a_sweeps_lists_and_ranges_are_read_as_written(values, low, high):
    labels = list(map(sweep_space.label, values))
    assert sweep_space.read(f"a-b={','.join(labels)}") == {"a_b": labels}
    if low < high:
        assert sweep_space.read(f"a={low}:{high}:linear") == {"a": sweep_space.Range(low, high, False)}


def test_any_text_to_sweep_over_is_read_or_refused():
    pieces = ("1", "0", "-", ".", "e", "e999", "e-320", ":", ":", ",", "[", "]", "=", " ", "log", "None")

    def read(text):
        (axis,) = sweep_space.read(f"a={text}").values()
        assert (
            (axis and "" not in axis) if isinstance(axis, list) else -np.inf < axis.low < axis.high < np.inf
        )

    assert 50 < refusals(read, lambda x: "".join(x.choices(pieces, k=x.randrange(6))), 2000) < 2000


@seeded
@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=3),
    st.sampled_from(("<f4", ">f8", "u1", "<i2")),
    st.data(),
)
def test_openpis_arrays_are_read_as_sent_and_damage_is_a_value_error(shape, dtype, data):
    sent = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    message = bytearray(openpi.pack({"actions": sent}))
    np.testing.assert_array_equal(openpi.numbers(openpi.unpack(bytes(message))["actions"]), sent)
    byte = data.draw(st.integers(0, 255))
    for place in range(len(message)):
        try:
            answer = openpi.unpack(bytes([*message[:place], byte, *message[place + 1 :]]))
            assert openpi.numbers(answer.get("actions")).dtype == float
        except ValueError as error:
            assert re.match("(bytes|actions) that are not|a msgpack", str(error))


def test_a_journal_that_is_cut_anywhere_keeps_each_whole_step_and_damage_is_refused():
    path, steps = Path("journal"), [Step([x], [x, 1.0], [], [-x]) for x in (0.5, 0.25)]
    with Journal(path, {}, resume=False) as journal:
        journal.begin(7)
        for step in steps:
            journal.add(step)
    whole = path.read_bytes()

    def read(data):
        with Journal(files.write(path, data), {}, resume=True) as journal:
            kept = [step for episode in journal.episodes for step in episode.steps]
        assert all(np.isfinite(x).all() for step in kept for x in step)
        return kept

    def damage(chance):
        lines = with_odd_value(list(map(json.loads, whole.splitlines())), chance)
        return "".join(f"{json.dumps(x)}\n" for x in lines)

    for end in range(whole.index(b"\n") + 1, len(whole) + 1):
        assert read(whole[:end]) == steps[: max(whole[:end].count(b"\n") - 2, 0)]
    assert 30 < refusals(read, damage, 150) < 150
