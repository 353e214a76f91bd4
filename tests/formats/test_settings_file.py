import pytest
from pydantic import PositiveInt

from footwork.errors import UserError
from footwork.formats.settings import Settings, overrides
from footwork.formats.settings import file as settings_file


class Learner(Settings):
    num_epochs: PositiveInt = 3
    widths: tuple[int, int] = (8, 8)


class Run(Settings):
    name: str = "a"
    learner: Learner = Learner(widths=(4, 4))


TEXTS = {
    "json": '{\n"name": "é",\n"learner": {"num_epochs": 5}\n}\n',
    "toml": '# by hand\nname = "é"\n[learner]\nnum_epochs = 5\n',
    "txt": '{"name": "é", "learner.num-epochs": 5}',
}


def load(path):
    return overrides.apply(Run(), settings_file.read(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", TEXTS)
def test_a_partial_file_changes_only_what_it_names_however_windows_saved_it(tmp_path, suffix, encoding):
    path = tmp_path / f"settings.{suffix}"
    path.write_text(TEXTS[suffix], encoding, newline="\r\n")
    assert load(path) == Run(name="é", learner=Learner(num_epochs=5, widths=(4, 4)))


BAD = {
    b'{"learner": {"num_epocs": 1}}': "unknown setting learner.num_epocs; did you mean 'learner.num_epochs'",
    b'{"num_epochs": 1}': "did you mean 'learner.num_epochs'",
    b'{"learner": 1}': "is a group of settings",
    b'{"learner": {"num_epochs": 0}}': "learner.num_epochs cannot be '0': it should be greater than 0",
    b'{"learner": {"num_epochs": true}}': "should be a number",
    b'{"learner": {"widths": [1]}}': "learner.widths cannot be '1': it needs more values",
    b'{"name": "a", "name": "b"}': "'name' is given twice",
    b'{"name": "a",}': "line 1.*trailing commas",
    b"name: a": "line 1.*TOML",
    b'{"name": "\xe9"}': "save it as UTF-8",
    b" \n": "is empty",
    b'{"a":' * 100_000: "cannot parse",
    b" " * 2_000_000: "over 1 MB",
}


@pytest.mark.parametrize("contents", BAD, ids=lambda contents: repr(contents[:40]))
def test_a_bad_file_gets_one_line(tmp_path, contents):
    (tmp_path / "settings").write_bytes(contents)
    with pytest.raises(UserError, match=BAD[contents]) as caught:
        load(tmp_path / "settings")
    assert "\n" not in str(caught.value)
