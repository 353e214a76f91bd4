"""Writing a folder that is ready for the Hugging Face Hub: a policy, what it needs, and its model card."""

import logging
from pathlib import Path

from footwork.errors import UserError
from footwork.formats.external_policy import ExternalInfo
from footwork.formats.files import write_bytes
from footwork.formats.hub import BASE_NAME, POLICY_NAME, ROBOT_NAME
from footwork.formats.locating import find_base
from footwork.formats.model_card import model_card
from footwork.formats.policy_file import PolicyInfo, kind_of, metadata_of, open_graph
from footwork.robots import description
from footwork.workflows.training.folder import RunFolder, robot_beside

log = logging.getLogger(__name__)

CARD_NAME = "README.md"


def write_hub_folder(
    policy: bytes, origin: Path, folder: Path, force: bool, robot: Path | str | None = None
) -> Path:
    """Write the folder for a policy file's contents, and return the policy's path in it.

    `origin` is the policy file or the checkpoint, beside which its base policy and its robot are looked for.
    """
    session = open_graph(policy)[1]
    kind = kind_of(session)
    info = metadata_of(session, str(origin), ExternalInfo if kind == "external" else PolicyInfo)
    assert isinstance(info, ExternalInfo | PolicyInfo)
    if robot and not info.training.imported_robot:
        raise UserError(f"{origin} is not for an imported robot; leave out --robot")
    files = _robot_files(info, origin, robot) if isinstance(info, PolicyInfo) else {}
    files |= _base_files(info, origin)
    name = BASE_NAME if kind == "base" else POLICY_NAME
    files[CARD_NAME] = model_card(session, info, has_base=BASE_NAME in files).encode()
    files[name] = policy  # last, so that a folder with a policy is whole
    _check_free(folder, files, force)
    for relative, contents in files.items():
        write_bytes(folder / relative, contents)
    return folder / name


def _robot_files(info: PolicyInfo, origin: Path, given: Path | str | None) -> dict[str, bytes]:
    if not info.training.imported_robot:
        return {}
    source = Path(given).expanduser() if given else robot_beside(origin)
    if source is None or not description.is_described(source):
        raise UserError(f"{origin} is for the imported robot {info.robot}; give its folder as --robot")
    found = description.load(source)
    if (found.name, tuple(found.joint_names)) != (info.robot, info.joint_names):
        raise UserError(f"{source} is not the {info.robot} that {origin} is for; give that as --robot")
    licences = [Path(x.name) for x in sorted(source.glob("LICEN[CS]E*")) if x.is_file()]
    names = [*licences, *description.files(source)]
    return {f"{ROBOT_NAME}/{name.as_posix()}": (source / name).read_bytes() for name in names}


def _base_files(info: PolicyInfo | ExternalInfo, origin: Path) -> dict[str, bytes]:
    if info.base is None:
        return {}
    run = origin.parent.parent if origin.parent.name == "checkpoints" else origin.parent
    try:
        return {BASE_NAME: find_base(run / POLICY_NAME, info).read_bytes()}
    except UserError:
        log.warning("the base policy is not a file beside %s, so its users have to give --base", origin)
        return {}


def _check_free(folder: Path, files: dict[str, bytes], force: bool) -> None:
    """Refuse before the first write, so that a folder never holds parts of two policies."""
    if RunFolder(folder).begun:
        raise UserError(f"{folder} is a run, whose settings name this computer's folders; give another --hub")
    if BASE_NAME in files and POLICY_NAME not in files and (folder / POLICY_NAME).exists():
        raise UserError(f"{folder / POLICY_NAME} would hide this base policy; choose another --hub")
    for path, contents in ((folder / name, x) for name, x in files.items()):
        blocker = next(x for x in path.absolute().parents if x.exists())
        if not blocker.is_dir() or path.is_dir():
            raise UserError(f"{path if path.is_dir() else blocker} is in the way; choose another --hub")
        if path.exists() and not force and path.read_bytes() != contents:
            raise UserError(f"{path} exists and is a different file; add --force, or choose another --hub")
