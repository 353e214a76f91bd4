import json
import sys

import pytest

from footwork.errors import UserError, optional


@pytest.mark.parametrize(
    ("origin", "advice"),
    [
        ("dir_info", 'in the clone, run: pip install ".[ros2]"'),
        ("vcs_info", f'run: {sys.executable} -m pip install "footwork[ros2]"'),
        ("archive_info", f'run: {sys.executable} -m pip install "footwork[ros2]"'),
    ],
)
def test_the_advice_for_a_missing_extra_fits_how_footwork_was_installed(
    tmp_path, monkeypatch, origin, advice
):
    (installed := tmp_path / "footwork-1.dist-info").mkdir()
    (installed / "direct_url.json").write_text(json.dumps({"url": "file:///x", origin: {}}))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError) as caught, optional("ros2"):
        raise ModuleNotFoundError(name="cyclonedds")
    assert str(caught.value) == f"this needs the package cyclonedds; {advice}"
