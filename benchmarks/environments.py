"""The peers' own environments. There are two, as tokenizers 1.0 and 0.23 cannot share one."""

import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from libraries import PEERS


def prepare(peers: Iterable[str], folder: Path, existing: Mapping[str, str]) -> dict[str, str]:
    """Each peer's Python. Environments named in `existing` are used as they are."""
    members: dict[str, list[str]] = {}
    for peer in peers:
        members.setdefault(PEERS[peer].environment, []).append(peer)
    pythons: dict[str, str] = {}
    for name, group in members.items():
        home = Path(existing.get(name, folder / name))
        python = home / "bin" / "python"
        if name not in existing:
            install(home, [f"{PEERS[peer].package}=={PEERS[peer].version}" for peer in group])
        elif not python.exists():
            raise SystemExit(f"{python} does not exist. Give the folder of a virtual environment.")
        pythons |= dict.fromkeys(group, str(python))
    return pythons


def install(home: Path, requirements: list[str]) -> None:
    print(f"{home}: installing {' '.join(requirements)}", file=sys.stderr)
    pip = home / "bin" / "pip"
    if not pip.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
    # A build from source could be slower than the one that its makers publish.
    options = ["--quiet", "--disable-pip-version-check", "--only-binary=:all:"]
    if subprocess.run([pip, "install", *options, "numpy", *requirements]).returncode:
        raise SystemExit("A peer could not be installed. Leave it out of --peers.")
