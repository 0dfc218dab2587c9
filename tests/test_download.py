"""Downloads from a server on loopback, for the series that the bundled index names."""

import hashlib
import io
import time
import zipfile
from itertools import count

import numpy as np
import pytest

from oncobench.cohorts.download import datasets
from oncobench.cohorts.download.idc import fetch_series, series_in
from oncobench.cohorts.download.transfer import CONNECTIONS, Remote, verify_object
from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.cohorts.sources import cbis_ddsm, cmmd, mmist_ccrcc
from oncobench.errors import InputError
from tests.bucket import made_up_series, serving
from tests.stages import run_target

CONTENT = np.random.default_rng(0).bytes(300_000)


@pytest.fixture
def server():
    with serving() as running:
        yield running


def download(server, source, root, patients=0):
    cohort = {"source": source, "path": str(root), "download": {"mirror": server.mirror, "patients": patients}}
    run_target({"run": "test", "results": str(root.with_name("results")), "cohorts": {"test": cohort}}, "download")


def serve_tables(server, files):
    server.files |= {f"{datasets.TCIA.removeprefix('https://')}/{file.name}": file.read_bytes() for file in files}


def fetch(server, target):
    Remote(server.mirror).fetch(
        "https://host/file", target, lambda file: verify_object(file, len(CONTENT), hashlib.md5(CONTENT).hexdigest())
    )


def test_a_broken_transfer_resumes(server, tmp_path):
    server.files["host/file"], server.cuts["host/file"] = CONTENT, 200_000
    fetch(server, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert [bool(start) for _, start in server.asked] == [False, True]


@pytest.mark.parametrize(("files", "message"), [({"host/file": CONTENT[::-1]}, "wrong content"), ({}, "404")])
def test_wrong_content_is_never_kept(server, tmp_path, files, message):
    server.files |= files
    with pytest.raises(InputError, match=message):
        fetch(server, tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(server, tmp_path):
    server.files["host/file"], opens = CONTENT, time.monotonic() + 0.9
    server.refuse = lambda *_: {"Retry-After": 1} if time.monotonic() < opens else None
    fetch(server, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == CONTENT and len(server.asked) <= 2


def test_every_file_arrives_over_few_connections_though_listings_and_files_fail(server, tmp_path):
    series, server.files = made_up_series(20, 20)
    server.page, requests = 8, count()
    server.refuse = lambda *_: {} if next(requests) % 10 == 0 else None
    fetch_series(series, tmp_path, Remote(server.mirror))
    assert sorted(file.read_bytes() for file in tmp_path.rglob("*.dcm")) == sorted(server.files.values())
    assert len(server.connections) <= 2 * CONNECTIONS


def test_an_error_page_is_not_taken_for_a_table(server, tmp_path):
    server.files[f"{datasets.TCIA.removeprefix('https://')}/{cmmd.WORKBOOK}"] = b"<html>Try later</html>"
    with pytest.raises(InputError, match="wrong content"):
        download(server, "cmmd", tmp_path / "cmmd")


def test_the_first_cmmd_patients_arrive_ready_to_read(server, real_data, tmp_path, capsys, monkeypatch):
    serve_tables(server, [real_data / "cmmd" / cmmd.WORKBOOK])
    for series in series_in("cmmd").query("PatientID <= 'D1-0003'").itertuples():
        for view in ("CC", "MLO"):
            write_dicom(
                tmp_path / "file",
                np.eye(4, dtype="u1"),
                PatientID=series.PatientID,
                ImageLaterality="R",
                ViewPosition=view,
                SOPInstanceUID=f"1.{series.Index}.{len(view)}",
            )
            server.files[f"s3.amazonaws.com/{series.aws_bucket}/{series.crdc_series_uuid}/{view}.dcm"] = (
                tmp_path / "file"
            ).read_bytes()
    download(server, "cmmd", tmp_path / "cmmd", patients=2)
    assert "2 series, 0.02 GB, licence CC BY 4.0" in capsys.readouterr().err
    assert (
        cmmd.read(tmp_path / "cmmd").samples.query("path != ''").patient_id.tolist()
        == ["D1-0001"] * 2 + ["D1-0002"] * 2
    )
    server.asked.clear()
    download(server, "cmmd", tmp_path / "cmmd", patients=2)
    assert server.asked == []
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1e9}))
    with pytest.raises(InputError, match="needs 22.8 GB, but only 1.0 GB is free"):
        download(server, "cmmd", tmp_path / "cmmd")


def test_the_index_holds_every_cbis_series(server, real_data, tmp_path):
    serve_tables(server, [real_data / "cbis-ddsm/tables" / name for name in cbis_ddsm.TABLES])
    assert len(datasets.cbis_series(tmp_path, Remote(server.mirror), 0)) == 6775
    assert (
        datasets.cbis_series(tmp_path, Remote(server.mirror), 1).PatientID.str.contains("P_00001").tolist()
        == [True] * 4
    )


def test_the_mmist_release_and_the_raw_series_that_it_lists(server, real_data, tmp_path):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("site/index.html", "not part of the release")
        for file in (real_data / "mmist-ccrcc").rglob("*.*"):
            archive.write(file, f"site/datasets/ccRCC/Code/{file.relative_to(real_data / 'mmist-ccrcc')}")
    server.files[datasets.MMIST_ARCHIVE.removeprefix("https://")] = packed.getvalue()
    download(server, "mmist-ccrcc", tmp_path / "mmist")
    assert len(mmist_ccrcc.read(tmp_path / "mmist", raw_scans=False).samples) == 618
    assert not list(tmp_path.rglob("index.html"))
    series = datasets.mmist_series(tmp_path / "mmist", 0)
    assert series.Modality.value_counts()[["CT", "MR"]].tolist() == [736, 522]
    ct = series[series.Modality == "CT"].iloc[0]
    write_dicom(
        tmp_path / "mmist/any/folder/1.dcm",
        np.eye(4, dtype="u1"),
        PatientID=ct.PatientID,
        SeriesInstanceUID=ct.SeriesInstanceUID,
    )
    found = mmist_ccrcc.read(tmp_path / "mmist", raw_scans=True).lesions_or_scans.query("reason == ''")
    assert found[["sample_id", "modality", "path"]].values.tolist() == [
        [ct.PatientID, "ct", str(tmp_path / "mmist/any/folder")]
    ]
    slide = {"Modality": "SM", "ContainerIdentifier": "C3L-00183-22", "SeriesDescription": "HE normal"}
    write_dicom(tmp_path / "mmist/slide/1.dcm", np.eye(4, dtype="u1"), SeriesInstanceUID="1.2.3", **slide)
    for raw_scans, tissue in ((False, "tumour"), (True, "normal")):
        scans = mmist_ccrcc.read(tmp_path / "mmist", raw_scans).lesions_or_scans.set_index("scan_id")
        assert scans.tissue["wsi/C3L-00183-22"] == tissue


def test_vindr_explains_how_to_get_access(server, tmp_path):
    with pytest.raises(InputError, match="data use agreement"):
        download(server, "vindr-mammo", tmp_path / "vindr")
