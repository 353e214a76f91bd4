"""Many ways to ask for one cube to be put or pushed somewhere, for a VLA to train on."""

import numpy as np

_NOUNS = (
    "the {} cube", "the {} block", "the {} one", "the {} cube", "the {} brick", "the {} box", "the {} die",
    "that {} cube", "the small {} cube", "the {} object", "the cube that is {}", "{}", "{} cube",
    "the {} thing",
)  # fmt: skip
_TARGETS = (
    "the target", "the mat", "the goal", "the yellow mat", "the yellow circle", "the yellow disc",
    "the marker", "the pad", "the circle", "the yellow spot", "the target area", "target", "the coaster",
)  # fmt: skip
_ONTO = ("on", "on", "onto", "on top of", "upon", "over", "down on", "atop")
_TOWARDS = ("to", "to", "onto", "over to", "across to")
_PUT = ("put", "place", "set", "drop", "lay", "position", "leave", "stack", "deposit", "pop", "get", "stick")
_MOVE = ("move", "take", "carry", "bring", "transfer", "relocate", "send")
_GRAB = ("pick up", "grab", "take", "lift", "grasp", "fetch", "get", "pick", "find", "choose", "use")
_JOBS = (
    *["{put} {it} {onto} {place}"] * 4,
    *["{move} {it} {towards} {place}"] * 2,
    "{grab} {it} and {put} it {onto} {place}",
    "{grab} {it}, then {move} it {towards} {place}",
    "pick {it} up and {put} it {onto} {place}",
    "{it} goes {onto} {place}",
    "{it} {onto} {place}",
    "{it} should be {onto} {place}",
    "{it} has to go {towards} {place}",
    "{it} needs to be placed {onto} {place}",
    "i would like {it} {onto} {place}",
    "make sure that {it} sits {onto} {place}",
    "{onto} {place}, {put} {it}",
    "{onto} {place} goes {it}",
    "{place} should be under {it}",
    "{place} gets {it}",
    "cover {place} with {it}",
)
_PUSH = ("push", "push", "slide", "nudge", "shove", "scoot", "sweep")
_PUSHING_JOBS = (
    *["{push} {it} {towards} {place}"] * 4,
    "{push} {it} until it is on {place}",
    "{push} {it} along the table {towards} {place}",
    "get {it} {towards} {place} by pushing",
    "{it} should be pushed {towards} {place}",
    "without lifting it, {move} {it} {towards} {place}",
    "give {it} a push {towards} {place}",
)
_SPARE = (
    "leave {other} alone", "leave {other}", "leave {other} in place", "leave {other} untouched",
    "leave {other} on the table", "leave {other} as it is", "do not touch {other}", "don't touch {other}",
    "don't move {other}", "do not pick up {other}", "don't take {other}", "do not grab {other}",
    "don't put {other} anywhere", "ignore {other}", "avoid {other}", "skip {other}", "forget {other}",
    "forget about {other}", "stay away from {other}", "keep clear of {other}", "keep {other} still",
    "pay no attention to {other}", "don't bother with {other}", "{other} stays", "{other} stays there",
    "{other} should not move", "{other} is not needed", "{other} is the wrong one", "{other} can remain",
    "{other} must not be touched", "{other} does not matter", "not {other}", "watch out for {other}",
    "i do not want {other}", "let {other} lie", "never touch {other}",
)  # fmt: skip
_SPARING = (
    "without touching",
    "without moving",
    "ignoring",
    "avoiding",
    "while leaving",
    "instead of",
    "not",
)
_JOINS = (" and ", ", ", ", but ", " but ", "; ", ". ", ", and ", " and then ")
_OPENINGS = (
    "",
    "",
    "",
    "",
    "",
    "please ",
    "now ",
    "could you ",
    "can you ",
    "robot, ",
    "just ",
    "carefully ",
)
_ENDINGS = ("", "", "", "", "", ".", " please", "!", ", thanks", " now", " gently")


def sentence(
    random: np.random.Generator, moved: str, onto: str | None, others: list[str], pushing: bool = False
) -> str:
    """Ask for the cube of the colour `moved` on that of `onto`, or on the target. It may name another too."""

    def one(choices: tuple[str, ...] | list[str]) -> str:
        return choices[random.integers(len(choices))]

    it, other, kind = one(_NOUNS).format(moved), one(_NOUNS).format(one(others)), random.random()
    if kind < 0.1:
        it += one((", not {},", " and not {}", " instead of {}", " (not {})", ", but not {},")).format(other)
    words = {"put": _PUT, "move": _MOVE, "grab": _GRAB, "onto": _ONTO, "towards": _TOWARDS, "push": _PUSH}
    place = one(_NOUNS).format(onto) if onto else one(_TARGETS)
    text = one(_OPENINGS) + one(_PUSHING_JOBS if pushing else _JOBS).format(
        it=it, place=place, **{key: one(x) for key, x in words.items()}
    )
    if 0.1 <= kind < 0.65:
        aside = one(_SPARE).format(other=other) if kind < 0.55 else f"{one(_SPARING)} {other}"
        text = (one(_JOINS) if kind < 0.55 else ", ").join(
            [text, aside][:: 1 if random.random() < 0.5 else -1]
        )
    return text + one(_ENDINGS)
