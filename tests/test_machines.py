"""GPUs that torch cannot use, the choice of its build, and machines without a compiler or a home folder."""

import json
import os
import re
import shutil
import sys
import tomllib
import zipfile
from types import SimpleNamespace

import pytest
import torch
from packaging.markers import Marker

from oncobench.config.loading import load_config
from oncobench.config.torch_builds import suitable_build, visible_cards, with_build
from oncobench.errors import InputError
from oncobench.features import device
from oncobench.features.backbone import Backbone
from oncobench.plan import Plan
from tests.commands import BIN, ROOT, call, oncobench, write_config

V100, OLD_DRIVER, H100 = "Tesla V100, 7.0, 580.65.06", "NVIDIA A100, 8.0, 535.1.2", "NVIDIA H100, 9.0, 580.65.06"
LOCK = tomllib.loads((ROOT / "uv.lock").read_text())["package"]


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Puts stand-ins that print a text on an otherwise empty PATH."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))
    for name in ("CUDA_VISIBLE_DEVICES", *device.ALLOCATED_GPUS):
        monkeypatch.delenv(name, raising=False)

    def add(name, text=""):
        (folder / name).write_text(f"#!/bin/sh\necho '{text}'\n")
        (folder / name).chmod(0o755)

    return add


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has several builds")
@pytest.mark.parametrize(
    ("program", "text", "build"),
    [
        ("nvidia-smi", V100, "cu126"),
        ("nvidia-smi", OLD_DRIVER, "cu126"),
        ("nvidia-smi", H100, "cu130"),
        ("nvidia-smi", f"{H100}\n{V100}", "cu126"),
        ("nvidia-smi", "NVIDIA-SMI has failed", "cpu"),
        ("sbatch", "", "cu126"),
    ],
)
def test_the_build_suits_the_machine(programs, program, text, build):
    programs(program, text)
    assert suitable_build(visible_cards()) == build


@pytest.mark.parametrize(("card", "seen_by_torch"), [(OLD_DRIVER, False), (V100, True), ("", False)])
def test_a_gpu_that_torch_cannot_use_stops_the_job(programs, monkeypatch, card, seen_by_torch):
    programs("nvidia-smi", card)
    monkeypatch.setenv("SLURM_JOB_GPUS", "" if card else "0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: seen_by_torch)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90", "sm_120", "compute_120"])
    with pytest.raises(InputError, match="cannot use the .* `make install TORCH="):
        device.pick_device.__wrapped__("auto")
    assert device.pick_device.__wrapped__("cpu").type == "cpu"


def test_jobs_inside_one_allocation_take_different_cards(programs, monkeypatch, tmp_path):
    stand_ins = {
        "is_available": lambda: True,
        "get_arch_list": lambda: ["sm_75"],
        "device_count": lambda: 4,
        "get_device_properties": lambda index: SimpleNamespace(uuid=f"card{index}"),
        "set_device": lambda index: None,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert [device.pick_device.__wrapped__("auto").index for _ in range(4)] == [0, 1, 2, 3]


def test_only_jobs_that_gain_from_a_gpu_ask_for_one_or_use_one():
    def on_gpu(**config):
        jobs = Plan(load_config(config)).jobs
        assert all(job.needs.gpu == (job.at.device != "cpu") for job in jobs)
        return {job.rule for job in jobs if job.needs.gpu}

    assert on_gpu() == set() and "train_mammography" in on_gpu(device="cuda") & on_gpu(run="cmmd")


def test_a_job_goes_on_if_compiling_fails(caplog):
    def broken(*_):
        raise OSError("no compiler")

    backbone, images = Backbone("tiny"), torch.rand(2, 1, 32, 32)
    expected, backbone.compiled = backbone(images), torch.compile(backbone.features, backend=broken)
    assert torch.equal(backbone(images), expected) and "goes on uncompiled" in caplog.text


def test_conda_gets_the_chosen_build(tmp_path):
    changed = with_build((ROOT / "envs/torch.yaml").read_text(), "cu126")
    assert re.search(
        r"- --extra-index-url \S+/cu126\n +- torch==[\d.]+\+cu126\n +- torchvision==[\d.]+\+cu126", changed
    )
    write_config(tmp_path, torch_build="cu126")
    oncobench(tmp_path, "run", "--dry-run")
    assert [file.read_text() for file in tmp_path.glob("results/stores/envs/*")] == [changed]
    assert "make install TORCH=" in oncobench(tmp_path, "doctor")


def empty_wheel(folder, name, version):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{name}-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{name}-{version}.dist-info/RECORD", "")
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has several builds")
@pytest.mark.parametrize(("reachable", "expected"), [(True, "1.0+cpu"), (False, "1.0")])
def test_the_installer_takes_the_suitable_build_or_else_pypis_and_no_tools(tmp_path, programs, reachable, expected):
    """On a stand-in project, whose packages are empty."""
    project, uv = tmp_path / "project", BIN / "uv"
    for name, version in (("torch", "1.0"), ("torchvision", "1.0"), ("other", "1.0"), ("tool", "1.0")):
        (folder := tmp_path / "pypi" / name).mkdir(parents=True)
        wheel = empty_wheel(folder, name, version)
        (folder / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    for name in ("torch", "torchvision") if reachable else ():
        (folder := tmp_path / "builds/cpu" / name).mkdir(parents=True)
        wheel = empty_wheel(folder, name, "1.0+cpu")
        (folder / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    shutil.copytree(ROOT / "workflow_scripts", project / "workflow_scripts")
    shutil.copy(ROOT / "install.py", project)
    described = (
        f'[project]\nname = "p"\nversion = "1"\ndependencies = {json.dumps(["torch", "torchvision", "other"])}\n'
    )
    (project / "pyproject.toml").write_text(f'{described}[dependency-groups]\ndev = ["tool"]\n')
    indexes = {"UV_DEFAULT_INDEX": (tmp_path / "pypi").as_uri(), "TORCH_INDEX": (tmp_path / "builds").as_uri()}
    environment = os.environ | indexes | {"UV_OFFLINE": "1", "UV_CACHE_DIR": str(tmp_path / "cache")}
    for command in (["venv", "--python", sys.executable], ["lock", "--python", sys.executable]):
        call(uv, *command, cwd=project, env=environment)
    (project / ".venv/bin/uv").symlink_to(uv)

    def installed(*group):
        call(project / ".venv/bin/python", "install.py", "auto", *group, cwd=project, env=environment)
        return {path.stem for path in project.glob(".venv/lib/*/site-packages/*.dist-info")}

    assert installed() == (first := {f"torch-{expected}", f"torchvision-{expected}", "other-1.0"})
    assert installed("dev") == first | {"tool-1.0"}


PLATFORMS = {
    ("linux", "x86_64"): r"manylinux(1|2010|2014|_2_(\d|1\d|2[0-8]))_x86_64",  # glibc 2.28 is RHEL 8's
    ("linux", "aarch64"): r"manylinux(2014|_2_(1\d|2[0-8]))_aarch64",
    ("darwin", "arm64"): r"macosx_\d+_\d+_(arm64|universal2)",
}


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize(("system", "machine"), PLATFORMS)
def test_users_need_no_compiler(system, machine, python):
    """Both exceptions come with Snakemake, and only `immutables` has anything to compile."""
    pins = call(BIN / "uv", "export", "-q", "--frozen", "--no-default-groups", "--no-hashes", "--no-annotate", cwd=ROOT)
    place = {"sys_platform": system, "platform_machine": machine, "python_full_version": f"{python}.0"}
    tag, lacking = "cp" + python.replace(".", ""), set()
    for name, version, marker in re.findall(r"^(\S+)==(\S+)(?: ; (.*))?$", pins, re.MULTILINE):
        (package,) = [own for own in LOCK if (own["name"], own["version"]) == (name, version)]
        fits = rf"-none-any|(-{tag}-{tag}-|-abi3-|py3-none-).*{PLATFORMS[system, machine]}"
        if not marker or Marker(marker).evaluate(place):
            lacking |= set() if any(re.search(fits, wheel["url"]) for wheel in package.get("wheels", [])) else {name}
    assert lacking == {"connection-pool", *["immutables"] * (python == "3.14")}


def test_a_run_needs_no_home_folder(tmp_path):
    (tmp_path / "file").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    arguments = ["run", "--dry-run", "manifest"]
    call(BIN / "oncobench", *arguments, cwd=tmp_path, env=environment | {"HOME": str(tmp_path / "file/home")})
    assert (tmp_path / ".snakemake/cache").is_dir()


def test_a_target_may_follow_a_config_file_or_a_setting(tmp_path):
    (tmp_path / "mine.yaml").write_text("run: demo-kidney")
    for options in (["--cores", 1, "--configfile", "mine.yaml"], ["--config", "run=demo-kidney", "seeds=8"]):
        planned = oncobench(tmp_path, "run", "--dry-run", *options, "train")
        assert "train_kidney" in planned and "predict_kidney" not in planned and "train_mammography" not in planned
    message = oncobench(tmp_path, "run", "--configfile", "lost.yaml", "train", ok=False)
    assert message == "Error: lost.yaml: this config file does not exist.\n"
