"""Users' scripts keep working: names, arguments and flags may be added, or renamed through compat."""

import pytest

from tests.frozen import surface

LISTED = surface.read()


@pytest.mark.parametrize("owner", LISTED)
def test_nothing_is_removed_or_changed(owner):
    assert not surface.lost(owner, LISTED[owner])


def test_a_lost_or_changed_flag_is_noticed():
    kept = ["--seed=INT", "--resume", "--env.rewards.speed=FLOAT", "--env.rewards.track-lin-vel-xy=FLOAT"]
    gone = [
        "--sed=INT",
        "--seed=FLOAT",
        "--seed",
        "--resume=True",
        "--preset=tpu",
        "--env.rewards.sped=FLOAT",
    ]
    assert surface.lost("footwork train go2-walk", kept + gone) == gone


@pytest.mark.parametrize(
    ("changed", "allowed"),
    [
        (lambda run, out=None, more=0, *, force=False, other=1: None, True),
        (lambda run, out=None: None, False),
        (lambda path, out=None, *, force=False: None, False),
        (lambda run, more=0, out=None, *, force=False: None, False),
        (lambda run, out=None, *, force=True: None, False),
        (lambda run, out=None, *, force=False, other: None, False),
    ],
)
def test_only_an_optional_addition_passes(monkeypatch, changed, allowed):
    def words(function):
        monkeypatch.setattr("footwork.export", function)
        return set(surface.words_of("footwork:export"))

    assert (words(lambda run, out=None, *, force=False: None) <= words(changed)) == allowed
