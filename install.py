"""Fills `.venv` from the lock, with the build of torch that suits the machine. `make` runs this.

Usage: install.py BUILD [GROUP]. BUILD is auto, cpu, cu126, cu130 or pypi, and GROUP adds a group of tools.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("workflow_scripts")))
from oncobench.config.torch_builds import BUILDS, PYPI, index_of, suitable_build, visible_cards
from oncobench.storage.home import ensure_cache_folder

TORCH = ["torch", "torchvision"]
CHOSEN = Path(sys.prefix, "torch-build")  # so that adding a group keeps the build


def uv(*arguments: str, given: str = "") -> bool:
    command = [str(Path(sys.executable).with_name("uv")), *arguments, "--compile-bytecode", "--python", sys.executable]
    return subprocess.run(command, input=given, text=True, check=False).returncode == 0


def install_build(build: str, groups: list[str]) -> bool:
    """All but torch and its CUDA libraries comes from the lock."""
    locked = {package["name"]: package["version"] for package in tomllib.loads(Path("uv.lock").read_text())["package"]}
    own = [f"{name}=={locked[name]}+{build}" for name in TORCH]
    if not uv("pip", "install", "--quiet", "--dry-run", "--no-deps", "--default-index", index_of(build), *own):
        return False
    export = [Path(sys.executable).with_name("uv"), "export", "--quiet", "--frozen", "--no-hashes", *groups]
    pins = subprocess.check_output([*export, *(f"--prune={name}" for name in TORCH)], text=True)
    indexes = ["--index", index_of(build), "--index-strategy", "unsafe-first-match"]
    return uv("pip", "install", *indexes, "--requirements", "-", *own, given=pins)


def main(asked: str, *group: str) -> None:
    if asked not in ("auto", *BUILDS):
        sys.exit(f"Error: TORCH is '{asked}'. Choose from: auto, {', '.join(BUILDS)}.")
    os.chdir(Path(__file__).parent)
    ensure_cache_folder()
    earlier = CHOSEN.read_text() if CHOSEN.exists() else ""
    build = asked if asked != "auto" else earlier or suitable_build(visible_cards())
    groups = ["--no-default-groups", *(f"--group={name}" for name in group)]
    if build != PYPI and not install_build(build, groups):
        problem = f"torch for {BUILDS[build]} could not be installed from {index_of(build)}."
        if asked != "auto" or earlier:
            sys.exit(f"Error: {problem} Set TORCH_INDEX to a mirror, or run `make install TORCH=pypi`.")
        print(f"Note: {problem} PyPI's build takes its place. It runs on any CPU, and on GPUs with CUDA 13.")
        build = PYPI
    replaced = [f"--reinstall-package={name}" for name in TORCH if earlier not in ("", build)]
    if build == PYPI and not uv("sync", "--frozen", "--inexact", *groups, *replaced):
        sys.exit(1)
    CHOSEN.write_text(build)


if __name__ == "__main__":
    main(*sys.argv[1:])
