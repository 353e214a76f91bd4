"""Finding and reading the meshes that a description names."""

import io
import os
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh
from collada.common import DaeError

from footwork.errors import UserError
from footwork.robots.importing import xml_text
from footwork.robots.importing.mechanism import GREY, Solid, transformed

MAX_BYTES = 200_000_000
KINDS = (".stl", ".obj", ".dae", ".ply", ".glb", ".off")
_SEARCH_PATHS = ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH")
_LEVELS_UP = 3
_PACKAGED = ("package://", "model://")
_NUMBERS_WITH_COMMAS = re.compile(r"(?m)^(?:v[nt]? |vertex |facet |[-+\d]).*,.*")


class Unusable(UserError):
    """The error for a mesh that is missing or cannot be read. Its message says what to do."""


def lost_collider(error: UserError) -> str:
    """Word the warning for a collider whose mesh is unusable."""
    return f"A collider's mesh is left out, at {error}. Only their other shapes stand in for the links"


def locate(name: str, description: Path, packages: tuple[Path, ...] = ()) -> Path:
    """Find a mesh file. Case is ignored where nothing fits exactly, since many files come from Windows."""
    places = list(dict.fromkeys(_places(name.replace("\\", "/"), description.absolute().parent, packages)))
    for path in (*places, *map(_in_any_case, places)):
        if xml_text.is_file(path):
            return path
    tried = ", ".join(dict.fromkeys(map(os.path.normpath, places)))
    or_else = ", or give its package's folder with --packages" if name.startswith(_PACKAGED) else ""
    raise Unusable(f"{name} is not at {tried}; put it there{or_else}".replace("\n", " "))


def load(path: Path) -> list[Solid]:
    """Load a mesh file as one solid for each of its parts, in metres where the format has a unit."""
    return [solid for solid, _ in load_with_visuals(path)]


def load_with_visuals(path: Path, files: Any = None) -> list[tuple[Solid, Any]]:
    """As `load`, with trimesh's visual of each part. `files` is a trimesh resolver, for its textures."""
    kind = path.suffix.lower()
    if kind not in KINDS:
        raise Unusable(f"{path} is of a kind that cannot be read; convert it to one of {', '.join(KINDS)}")
    try:
        metres = _collada_unit(path) if kind == ".dae" else 1.0
        scene = _scene(_tidied(xml_text.read_bytes(path, MAX_BYTES), kind), kind[1:], files)
        nodes = map(scene.graph.get, scene.graph.nodes_geometry)
        parts = [(scene.geometry[name], pose) for pose, name in nodes]
    except UserError as error:
        raise Unusable(str(error)) from error
    except Exception as error:  # trimesh's readers raise whatever a damaged file leads them to
        raise Unusable(f"{path} is cut short or damaged ({type(error).__name__}); export it again") from error
    parts = [(x, pose) for x, pose in parts if isinstance(x, trimesh.Trimesh) and len(x.faces)]
    solids = [
        Solid("mesh", np.eye(4), (), metres * transformed(pose, x.vertices), np.array(x.faces), _colour(x))
        for x, pose in parts
    ]
    if not solids or not all(np.isfinite(solid.vertices).all() for solid in solids):
        raise Unusable(f"{path} has no triangles, or has numbers that are not finite; export it again")
    return [(solid, x.visual) for solid, (x, _) in zip(solids, parts)]


def _tidied(data: bytes, kind: str) -> bytes:
    """Spell a text format in the one way that trimesh reads whole: it skips lines that it does not know."""
    is_binary = {
        ".glb": True,
        ".ply": b"format binary" in data[:1000],
        ".stl": len(data) == 84 + 50 * int.from_bytes(data[80:84], "little"),
    }
    if is_binary.get(kind):
        return data
    text = xml_text.decoded(data).strip()
    if kind == ".dae":
        return re.sub(r"^<\?xml[^>]*>", "", text).encode()  # which may name another encoding
    text = re.sub(r"\n +", "\n", text.replace("\t", " "))
    if "," in text:  # some exporters follow the computer's locale, and these formats have no other commas
        text = _NUMBERS_WITH_COMMAS.sub(lambda line: line[0].replace(",", "."), text)
    if kind in (".ply", ".off") and _is_cut_short(text):
        raise EOFError  # trimesh would return the faces so far
    return f"{text}\n".encode()


def _is_cut_short(text: str) -> bool:
    """Whether a PLY or OFF text has fewer lines than its header counts, or ends within a face."""
    header, _, body = text.partition("end_header")
    if body:
        elements = re.findall(r"\nelement +(\S+) +(\d+)", header)
        counts, ends_in_face = [int(count) for _, count in elements], elements[-1][0] == "face"
    else:
        first, body = re.sub("#.*", "", text).partition("OFF")[2].strip().split("\n", 1)
        counts, ends_in_face = [int(count) for count in first.split()[:2]], True
    lines = [line for line in body.split("\n") if line.strip()]
    if len(lines) < sum(counts):
        return True
    last = lines[sum(counts) - 1].split()
    return ends_in_face and last[0].isdigit() and len(last) <= int(last[0])


def _scene(data: bytes, kind: str, files: Any) -> trimesh.Scene:
    """From bytes, so that the file cannot have others opened, such as textures, but through `files`."""
    if kind == "dae":
        try:
            return trimesh.load_scene(io.BytesIO(data), file_type=kind, resolver=files, ignore_broken=False)
        except DaeError:  # the lenient reader would drop each part whose material is broken
            data = re.sub(rb"</?instance_material\b[^<>]*>", b"", data)
    return trimesh.load_scene(io.BytesIO(data), file_type=kind, resolver=files)


def _places(name: str, folder: Path, packages: tuple[Path, ...]) -> Iterator[Path]:
    scheme, _, rest = name.rpartition("://")
    if scheme in ("", "file"):
        yield from (root / spelling for root in (folder, folder.parent) for spelling in (rest, unquote(rest)))
        yield folder / "meshes" / Path(rest).name
    elif name.startswith(_PACKAGED):
        package, _, inside = rest.partition("/")
        above = [folder, *folder.parents]
        listed = [Path(x) for key in _SEARCH_PATHS for x in os.environ.get(key, "").split(os.pathsep) if x]
        roots = [x / package for x in packages] + list(packages) + [x for x in above if x.name == package]
        roots += [x for root in listed for x in (root / package, root / "share" / package)]
        # A package is often cloned under another name, or lies beside the description's own.
        roots += [x for root in above[:_LEVELS_UP] for x in (root / package, root)]
        yield from (root / spelling for root in roots for spelling in (inside, unquote(inside)))
    else:
        raise Unusable(f"{name} is not fetched; download it, and give its path")


def _in_any_case(path: Path) -> Path:
    def descend(folder: Path, part: str) -> Path:
        if os.path.lexists(folder / part) or not os.access(folder, os.R_OK) or not folder.is_dir():
            return folder / part
        return next((x for x in sorted(folder.iterdir()) if x.name.lower() == part.lower()), folder / part)

    return reduce(descend, path.parts[1:], Path(path.parts[0]))


def _collada_unit(path: Path) -> float:
    """As in ROS, the file's unit counts and its up axis does not. Reading it also refuses entities."""
    root = xml_text.read(path, MAX_BYTES)
    _check_instances(root)
    asset = root.child("asset")
    unit = None if asset is None else asset.child("unit")
    return 1.0 if unit is None else unit.number("meter", 1.0)


def _check_instances(root: xml_text.Node) -> None:
    """A COLLADA node may repeat others, which multiplies as entities do."""
    by_url = {f"#{node.get('id')}": node for node in root.iter("node")}
    waiting = list(root.iter("node"))
    for _ in range(xml_text.MAX_ELEMENTS):
        if not waiting:
            return
        if (node := waiting.pop()).tag == "instance_node":
            waiting += [by_url[url]] if (url := node.get("url")) in by_url else []
        else:
            waiting += [x for x in node if x.tag in ("node", "instance_node")]
    raise root.error("the mesh's nodes repeat each other without end; export it as plain triangles")


def _colour(mesh: trimesh.Trimesh) -> tuple[float, ...]:
    factor = getattr(getattr(mesh.visual, "material", None), "baseColorFactor", None)
    return GREY if factor is None else (*(factor[:3] / 255).tolist(), 1.0)
