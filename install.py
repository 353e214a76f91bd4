"""Install footwork from this clone into .venv. With no NVIDIA GPU, prefer a build of torch without CUDA.

environment variables:
  TORCH        what pip is asked for instead: a release, a wheel, or "torch" for PyPI's own build
  TORCH_INDEX  the index of CPU builds; by default, PyTorch's
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

CLONE = Path(__file__).resolve().parent
VENV = CLONE / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(SCRIPTS / "python")
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PATIENCE_S = 5
"""How long an index may be silent before it counts as out of reach."""
_PROGRESS = re.compile(r"(Downloading|Using cached) \S+ \(([\d.]+ GB|\d{2,}\.\d MB)\)|WARNING: Retrying")


def main() -> None:
    """Install, or exit with the reason."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--extras", default="", help="extras of pyproject.toml, such as dev or sweep,hub")
    extras = parser.parse_args().extras
    if sys.version_info < (3, 11):  # noqa: UP036 (nothing has checked `requires-python` yet)
        sys.exit(f"footwork needs Python 3.11 or later, and this is {sys.version.split()[0]}; run another")

    create_environment()
    torch = shlex.split(os.environ.get("TORCH", "").replace("\\", "\\\\"))  # a Windows path has backslashes
    if torch:
        say(f"Using TORCH={' '.join(torch)}")
    else:
        prefer_cpu_torch()
    say(f"Installing footwork{f'[{extras}]' if extras else ''} and its dependencies")
    if failure := pip_install(*torch, "--editable", f"{CLONE}[{extras}]" if extras else str(CLONE)):
        sys.exit(f"{failure}\npip could not install footwork; its last lines are above")
    say(f"Installed {os.path.relpath(SCRIPTS / 'footwork')}, with torch {installed_torch()}")


def say(line: str) -> None:
    """Print a line at once, even into a pipe."""
    print(line, flush=True)


def output_of(*command: str, timeout_s: float = 60) -> str:
    """Return what a command prints, or nothing if it is missing, fails or hangs."""
    loud = {**os.environ, "PIP_QUIET": "0"}
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s, env=loud, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()


def create_environment() -> None:
    """Create .venv, unless it is there and its pip works."""
    if output_of(PYTHON, "-m", "pip", "--version"):
        return
    say(f"Creating {os.path.relpath(VENV)} with Python {sys.version.split()[0]}")
    if subprocess.run([sys.executable, "-m", "venv", str(VENV)]).returncode:
        sys.exit("Python could not create the environment; on Debian or Ubuntu, install python3-venv")


def prefer_cpu_torch() -> None:
    """Install a CPU build where pip would otherwise bring CUDA for nothing. pip then keeps that one."""
    if is_recent(version := installed_torch()):
        say(f"Keeping torch {version}")
    elif sys.platform != "linux":
        say("Using PyPI's torch, which has no CUDA on this system")
    elif output_of("nvidia-smi", "--list-gpus").startswith("GPU"):
        say("Found an NVIDIA GPU, so using PyPI's torch, with several gigabytes of CUDA")
    else:
        say("Found no NVIDIA GPU, so looking for a CPU build of torch (TORCH=torch gets the one with CUDA)")
        index = os.environ.get("TORCH_INDEX") or CPU_INDEX
        # pip's own settings go first, since they may name a mirror or a folder of wheels.
        if not (install_cpu_torch() or install_cpu_torch("--index-url", index)):
            say("Could get no CPU build, so using PyPI's torch. It works too, but is several gigabytes")


def install_cpu_torch(*source: str) -> bool:
    """Install the newest CPU build that pip finds with these options, and return whether there was one."""
    impatient = ("--retries", "0", "--timeout", str(PATIENCE_S))
    listing = output_of(
        PYTHON, "-m", "pip", "index", "versions", "torch", *source, *impatient, timeout_s=6 * PATIENCE_S
    )
    newest_first = listing.partition("Available versions:")[2].partition("\n")[0].replace(",", " ").split()
    for version in (x for x in newest_first if x.endswith("+cpu") and is_recent(x)):
        say(f"Installing torch {version}")
        # Its dependencies come later, from the usual index.
        if not (failure := pip_install(f"torch=={version}", "--no-deps", "--retries", "1", *source)):
            return True
        if "ResolutionImpossible" not in failure:
            say(f"  failed: {failure.splitlines()[-1]}")
            break
        say("  pip's constraints rule it out")
    return False


def installed_torch() -> str:
    """Return the version of torch in .venv, or nothing."""
    return output_of(PYTHON, "-I", "-c", "from importlib.metadata import version; print(version('torch'))")


def is_recent(version: str) -> bool:
    """Return whether pyproject.toml allows this version of torch."""
    (oldest,) = re.findall(r'"torch>=([\d.]+)', (CLONE / "pyproject.toml").read_text("utf-8"))
    ours, floor = ([int(x) for x in re.findall(r"\d+", text)] for text in (version, oldest))
    return ours >= floor


def pip_install(*arguments: str) -> str:
    """Run `pip install`, and show its slow steps. Return its last lines if it fails, and else nothing."""
    command = [PYTHON, "-u", "-m", "pip", "install", "--progress-bar", "off", *arguments]
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as pip:
        for line in filter(None, map(str.strip, pip.stdout or ())):
            lines.append(line)
            if _PROGRESS.match(line):
                say(f"  {line}")
            elif line.startswith("Installing collected packages") and "," in line:
                say(f"  Unpacking {line.count(',') + 1} packages")
    return "\n".join(lines[-30:] or ["pip said nothing"]) if pip.returncode else ""


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("interrupted; run it again to go on")
