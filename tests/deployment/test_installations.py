"""Slow checks of the ways in which the workflow is installed and started. `.ci/run` provides what they need."""

import os
import shutil
import sys
from importlib.metadata import version

import pytest

from tests.commands import BIN, ROOT, call, write_config

pytestmark = pytest.mark.deployment
SMALL_DEMO = {
    "run": ["demo-mammography", "demo-kidney", "demo-survival"],
    "seeds": [8],
    "resamples": 100,
    "cohorts": {
        "demo-mammography": {
            "phantoms": {"patients": 30},
            "shards": 1,
            "models": ["protopnet"],
            "faithfulness_images": 1,
        },
        "demo-kidney": {"phantoms": {"patients": 80}, "models": ["stacked"]},
        "demo-survival": {"models": ["cox"]},
    },
}


def virtual_environment(folder, *requirements):
    call(BIN / "uv", "venv", "--python", sys.executable, folder, cwd=folder.parent)
    call(BIN / "uv", "pip", "install", "--python", folder, *requirements, cwd=folder.parent)
    return folder / "bin"


class TestConda:
    def test_snakemake_alone_runs_the_demo(self, tmp_path):
        if not shutil.which("conda"):
            pytest.skip("needs conda on PATH")
        launcher = virtual_environment(tmp_path / "launcher", f"snakemake=={version('snakemake')}")
        write_config(tmp_path, **SMALL_DEMO)
        # Compiling every installed module to bytecode would double the time.
        environment = os.environ | {"PIP_NO_COMPILE": "0"}
        output = call(
            launcher / "snakemake",
            "-s",
            ROOT / "Snakefile",
            "--cores",
            2,
            "--sdm",
            "conda",
            cwd=tmp_path,
            env=environment,
        )
        assert output.count("Creating conda environment") == 3
        assert "synthetic" in (tmp_path / "results/report.html").read_text()
        shutil.rmtree(tmp_path / ".snakemake/conda")


class TestPackage:
    def test_a_wheel_and_a_git_url_install_the_same_working_package(self, tmp_path):
        call(BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT, cwd=tmp_path)
        pinned = call(BIN / "uv", "export", "--quiet", "--frozen", "--no-emit-project", "--no-hashes", cwd=ROOT)
        (tmp_path / "pinned.txt").write_text(pinned)
        installed = virtual_environment(tmp_path / "from-wheel", *tmp_path.glob("*.whl"), "--constraint", "pinned.txt")
        folder = tmp_path / "mes données d'été"
        write_config(folder, **SMALL_DEMO)
        call(installed / "oncobench", "run", "--cores", 2, cwd=folder)
        assert "synthetic" in (folder / "results/report.html").read_text()

        def files(environment):
            (package,) = environment.glob("lib/*/site-packages/oncobench")
            return sorted(file.relative_to(package) for file in package.rglob("*") if "__pycache__" not in file.parts)

        virtual_environment(tmp_path / "from-git", f"git+{ROOT.as_uri()}", "--no-deps")
        assert files(tmp_path / "from-git") == files(tmp_path / "from-wheel")
