"""Downloading a policy file from the Hugging Face Hub, with the robot and the base policy beside it.

Only the repository that the user named is contacted, and only data is taken from it.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree

from footwork.errors import UserError, optional
from footwork.formats.external_policy import ExternalInfo
from footwork.formats.policy_file import PolicyInfo, kind_of, metadata_of, open_graph

POLICY_NAME, BASE_NAME = "policy.onnx", "base.onnx"
ROBOT_NAME, ROBOT_DESCRIPTION = "robot", "robot.toml"
_ROBOT_SUFFIXES = (".xml", ".obj", ".stl", ".msh", ".png", ".ktx")
_ADDRESS = re.compile(
    r"hf://?(?P<repo>[\w.-]+/[\w.-]+)(@(?P<revision>refs/pr/\d+|[^/@]+))?"
    r"(/(?P<path>[^@]*)(@(?P<last>[^@]+))?)?",
    re.IGNORECASE,
)


def is_hub(source: Path | str) -> bool:
    """Whether a POLICY is on the Hub. A `Path` keeps only one of the two slashes."""
    return str(source).lower().startswith("hf:/")


@dataclass(frozen=True)
class Address:
    """A place on the Hub: hf://OWNER/NAME, with a revision and a file or folder in it."""

    repo: str
    revision: str | None = None
    path: PurePosixPath = PurePosixPath()  # noqa: RUF009 (it is immutable)

    @staticmethod
    def parse(source: Path | str) -> "Address":
        """Read hf://OWNER/NAME[@REVISION][/PATH], where @REVISION may also come last."""
        found = _ADDRESS.fullmatch(str(source))
        if not found or (found["revision"] and found["last"]):
            raise UserError(
                f"{source} is not an address on the Hub; write hf://OWNER/NAME, "
                "or hf://OWNER/NAME@REVISION/FILE.onnx"
            )
        revision, path = unquote(found["revision"] or found["last"] or ""), found["path"] or ""
        if _leaves_folder(path) or _leaves_folder(revision):
            raise UserError(f"{source} leads out of its repository; leave out the .. or the second slash")
        return Address(found["repo"], revision or None, PurePosixPath(path))

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf://{self.repo}{revision}" + (f"/{self.path}" if self.path.parts else "")


def download_policy(source: Path | str) -> Path:
    """Download a policy file to Hugging Face's cache, and return its path there."""
    address = Address.parse(source)
    with optional("hub"):
        import huggingface_hub  # noqa: F401
    with _explained(address):
        name, file = _policy_at(address)
        # The rest comes from the same commit, whatever is pushed meanwhile.
        beside = Address(address.repo, file.parents[len(name.parts) - 1].name, name.parent)
        info = _metadata(file, str(replace(address, path=name)))
        if info.base and info.base.sha256:
            _fetch(beside, beside.path / BASE_NAME)
        if info.training.imported_robot:
            _fetch_robot(beside, file.parent / ROBOT_NAME)
    return file


def _policy_at(address: Address) -> tuple[PurePosixPath, Path]:
    """Return the policy's name in its repository, and its downloaded file."""
    is_file = address.path.suffix.lower() == ".onnx"
    for name in [address.path] if is_file else [address.path / POLICY_NAME, address.path / BASE_NAME]:
        if file := _fetch(address, name):
            return name, file
    files = _listing(address)
    others = [x for x in files if x.suffix.lower() == ".onnx"]
    if address.path in files:
        raise UserError(f"{address} is not a policy file; only .onnx files are taken from the Hub")
    fault = f"there is no {address}" if is_file else f"{address} holds no {POLICY_NAME}"
    if not others:
        raise UserError(f"{fault}, nor any other .onnx file; upload the folder of `footwork export --hub`")
    shown = ", ".join(str(replace(address, path=x)) for x in others[:5])
    raise UserError(f"{fault}; name one of its files: {shown}")


def _metadata(file: Path, name: str) -> PolicyInfo | ExternalInfo:
    try:
        session = open_graph(file)[1]
    except UserError as error:
        raise UserError(str(error).replace(str(file), name)) from error
    if kind_of(session) == "external":
        return metadata_of(session, name, ExternalInfo)
    return metadata_of(session, name, PolicyInfo)


def _fetch(address: Address, name: PurePosixPath) -> Path | None:
    """Download one file, or take it from the cache. None if the repository has no such file."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(address.repo, str(name), revision=address.revision, endpoint=_endpoint()))
    except errors.EntryNotFoundError as error:
        if isinstance(error, errors.LocalEntryNotFoundError) and not _known_to_lack(address, name):
            raise
        return None


def _known_to_lack(address: Address, name: PurePosixPath) -> bool:
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

    return try_to_load_from_cache(address.repo, str(name), revision=address.revision) is _CACHED_NO_EXIST


def _listing(address: Address) -> list[PurePosixPath]:
    from huggingface_hub import HfApi

    names = HfApi(endpoint=_endpoint()).list_repo_files(address.repo, revision=address.revision)
    return [PurePosixPath(name) for name in sorted(names) if not _leaves_folder(name)]


def _endpoint() -> str | None:
    """The library reads this variable only as it is imported."""
    return os.environ.get("HF_ENDPOINT", "").rstrip("/") or None


def _fetch_robot(beside: Address, local: Path) -> None:
    """Download an imported robot. Its description goes last, so a folder that has one is whole."""
    folder = beside.path / ROBOT_NAME
    whole = (local / ROBOT_DESCRIPTION).is_file()
    for name in () if whole else _listing(beside):
        if name.is_relative_to(folder) and name.suffix.lower() in _ROBOT_SUFFIXES:
            _fetch(beside, name)
    for file in (x for x in local.rglob("*") if x.suffix.lower() == ".xml"):
        _check_self_contained(file, replace(beside, path=folder / file.relative_to(local)))
    _fetch(beside, folder / ROBOT_DESCRIPTION)


def _check_self_contained(mjcf: Path, address: Address) -> None:
    """Refuse a model that would have MuJoCo read anything outside its own folder."""
    try:
        elements = list(ElementTree.parse(mjcf).iter())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{address} is not valid XML ({error}); ask its owner to export it again") from error
    for key, value in (item for element in elements for item in element.items()):
        if (key.startswith("file") or key.endswith("dir")) and _leaves_folder(value):
            raise UserError(
                f"{address} names {value!r}, outside the robot's folder; if you trust it, "
                f"run `hf download {address.repo} --local-dir DIR`, and give that folder"
            )


def _leaves_folder(name: str) -> bool:
    path = PureWindowsPath(name)  # which takes both kinds of slash
    return bool(path.anchor) or ".." in path.parts or ":" in name


@contextmanager
def _explained(address: Address) -> Iterator[None]:
    from huggingface_hub import constants, errors

    repo = f"hf://{address.repo}"
    try:
        yield
    except UserError:
        raise
    except errors.GatedRepoError as error:
        raise UserError(f"{repo} is gated; ask for access on its page, and run `hf auth login`") from error
    except errors.RepositoryNotFoundError as error:
        raise UserError(
            f"the Hub has no model {address.repo}; check the name, or for a private one run `hf auth login`"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise UserError(
            f"{repo} has no revision {address.revision!r}; give one of its branches, tags or commits"
        ) from error
    except errors.HFValidationError as error:
        raise UserError(f"{address.repo} cannot be a model's name on the Hub; check its spelling") from error
    except Exception as error:  # its releases raise those of different HTTP libraries
        if isinstance(error, OSError) and error.filename:  # the cache's disk, not the network
            raise
        if constants.HF_HUB_OFFLINE:
            raise UserError(f"{address} is not in the cache; unset HF_HUB_OFFLINE to download it") from error
        cause = error.__cause__ or error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        raise UserError(
            f"cannot download {address} ({f'HTTP {status}' if status else type(cause).__name__}); "
            "check the network, any HF_ENDPOINT and your login, and try again"
        ) from error
