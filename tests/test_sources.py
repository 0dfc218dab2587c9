"""The public datasets, as small files under the real tables' identifiers."""

import shutil
import zipfile

import cv2
import numpy as np
import pandas as pd
import pydicom
import pytest

from oncobench.cohorts.audit import AuditRules, audit_cohort
from oncobench.cohorts.jobs import SplitRules
from oncobench.cohorts.manifest import apply_protocol
from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.cohorts.phantoms.mammograms import draw_mammogram
from oncobench.cohorts.sources import cbis_ddsm, cmmd
from oncobench.cohorts.split import make_splits
from oncobench.cohorts.study import study_named
from oncobench.errors import InputError
from oncobench.mammography.lexicon import categories
from oncobench.mammography.study import ACQUISITION
from oncobench.storage.files import tree
from oncobench.storage.tables import read_csv
from tests.stages import KidneyCohort, MammographyCohort

IMAGE, MASK, CROP = (
    np.arange(80 * 40, dtype="u2").reshape(80, 40),
    np.eye(70, 35, dtype="u1") * 255,
    np.arange(81, dtype="u2").reshape(9, 9),
)


def split_and_audit(index, protocol, shuffle=False):
    manifest = apply_protocol(index.samples, index.lesions_or_scans, protocol)
    if shuffle:
        manifest["label"] = np.random.default_rng(0).permutation(manifest.label.to_numpy())
    inspected = manifest[["sample_id"]].assign(
        excluded="", doubt="", pixel_hash=manifest.sample_id, **dict.fromkeys(ACQUISITION, 1)
    )
    splits = make_splits(manifest, inspected, SplitRules(protocol))
    return splits.merge(manifest[["sample_id", "label"]]), audit_cohort(
        manifest,
        inspected,
        index.lesions_or_scans.assign(note=""),
        splits,
        AuditRules(study_named("mammography"), protocol == "strict"),
    )


def sizes(splits):
    return int(splits.split.isin(["train", "validation"]).sum()), int((splits.split == "test").sum())


@pytest.fixture(scope="module")
def cbis(real_data, tmp_path_factory):
    """The NBIA descriptive layout. Masks are undersized, and as often the first file as the second."""
    root = tmp_path_factory.mktemp("cbis")
    shutil.copytree(real_data / "cbis-ddsm/tables", root / "tables", copy_function=shutil.copyfile)
    listing = pd.read_csv(real_data / "cbis-ddsm/listings/nbia-metadata.csv")
    for number, (series, kind, count, folder) in enumerate(
        listing[["Series UID", "Series Description", "Number of Images", "File Location"]].values
    ):
        pictures = (
            [MASK, CROP][:: (-1) ** number]
            if count == 2
            else [{"full": IMAGE, "ROI": MASK, "cropped": CROP}[kind.split()[0]]]
        )
        for position, pixels in enumerate(pictures, 1):
            write_dicom(root / folder / f"1-{position}.dcm", pixels, SeriesInstanceUID=series)
    return cbis_ddsm.read(root)


def test_cbis_counts_under_both_protocols(cbis):
    published, strict = (split_and_audit(cbis, protocol)[0] for protocol in ("published", "strict"))
    assert (len(cbis.samples), sizes(published), sizes(strict)) == (3103, (2458, 645), (2394, 645))
    assert strict.label[strict.split == "test"].sum() == 264
    assert published[published.split == "validation"].label.agg(["size", "sum"]).tolist() == [244, 109]
    assert strict[strict.split != "excluded"].groupby("patient_id").split.nunique().max() == 1


def test_cbis_masses_are_the_official_mass_films(cbis):
    masses = cbis_ddsm.read_masses(cbis.searched[0])
    assert masses.samples.split.value_counts().to_dict() == {"train": 1231, "test": 361}
    assert len(masses.lesions_or_scans) == 1696


def test_cbis_masks_are_told_from_crops(cbis):
    assert len(cbis.lesions_or_scans) == 3568
    assert {pydicom.dcmread(path, stop_before_pixels=True).Rows for path in cbis.lesions_or_scans["mask"]} == {70}


def test_cbis_has_132_categories(cbis):
    assert len(set(categories(cbis.lesions_or_scans)) - {""}) == 132


def test_the_audit_finds_cbis_shared_patients_and_no_shortcut_in_shuffled_labels(cbis):
    assert split_and_audit(cbis, "strict")[1].query("kind == 'patient_overlap'")["count"].tolist() == [31]
    assert "shortcut" not in set(split_and_audit(cbis, "strict", shuffle=True)[1].kind)


def test_a_partial_jpeg_edition_says_what_is_missing(real_data, tmp_path):
    with pytest.raises(InputError, match="mass_case_description_train_set.csv is missing"):
        cbis_ddsm.read(tmp_path)
    shutil.copytree(real_data / "cbis-ddsm/tables", tmp_path / "data/csv", copy_function=shutil.copyfile)
    lesion = cbis_ddsm.read_lesions(tree(tmp_path), tmp_path).iloc[0]
    film = 255 * draw_mammogram(np.random.default_rng(0), {}, "L", "CC", 2)[0]
    mask = cv2.circle(np.zeros(film.shape, np.uint8), (80, 200), 25, 255, -1)
    for series, name, pixels in [
        (lesion.image_series, "1-1", film),
        (lesion.mask_series, "1-2", film[:300, :200]),
        (lesion.mask_series, "2-3", mask),
    ]:
        (tmp_path / "data/jpeg" / series).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / "data/jpeg" / series / f"{name}.jpg"), pixels.astype(np.uint8))
    cohort = MammographyCohort(tmp_path, tmp_path / "data", source="cbis-ddsm")
    assert read_csv(cohort.splits).reason.value_counts().to_dict() == {"not in the download": 3102, "": 1}
    store = cohort.images
    box = store.boxed[["x0", "y0", "x1", "y1"]].to_numpy()[0]
    assert store.transform(lesion.sample_id).inverse(box) == pytest.approx([55, 175, 106, 226], abs=2.5)


def test_cmmd_counts_under_both_protocols(real_data, tmp_path):
    shutil.copyfile(real_data / "cmmd" / cmmd.WORKBOOK, tmp_path / cmmd.WORKBOOK)
    for row in pd.read_csv(real_data / "cmmd/dicom-headers.csv", dtype=str).itertuples():
        view = pydicom.Dataset()
        view.CodeValue, view.CodeMeaning = row.CodeValue, row.CodeMeaning
        header = {
            name: getattr(row, name) for name in ("PatientID", "SeriesInstanceUID", "SOPInstanceUID", "ImageLaterality")
        }
        write_dicom(tmp_path / "cmmd" / row.SeriesInstanceUID / str(row.Index), CROP, ViewCodeSequence=[view], **header)
    index = cmmd.read(tmp_path)
    published, strict = (split_and_audit(index, protocol)[0] for protocol in ("published", "strict"))
    assert (len(index.samples), sizes(published), sum(sizes(strict))) == (5202, (3200, 2002), 3744)
    assert (published.label[published.split == "test"].sum(), strict.label.sum()) == (1010, 2632)
    assert set(index.samples["view"]) == {"CC", "MLO"}


def test_vindr_is_read_from_its_zip(tmp_path):
    write_dicom(tmp_path / "image", (4095 * draw_mammogram(np.random.default_rng(0), {}, "L", "CC", 2)[0]).astype("u2"))
    breasts = "study_id,image_id,laterality,view_position,breast_birads,breast_density,split\n"
    breasts += "s1,a,L,CC,BI-RADS 4,DENSITY C,training\ns2,b,R,CC,BI-RADS 3,DENSITY A,test\n"
    findings = "image_id,finding_categories,finding_birads,xmin,ymin,xmax,ymax\n"
    findings += "a,\"['Suspicious Calcification', 'Mass']\",,-27.5,150,60.2,200\nb,['No Finding'],,,,,\n"
    (tmp_path / "data").mkdir()
    with zipfile.ZipFile(tmp_path / "data/vindr.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("vindr-1.0.0/breast-level_annotations.csv", breasts)
        archive.writestr("vindr-1.0.0/finding_annotations.csv", findings)
        archive.write(tmp_path / "image", "vindr-1.0.0/images/s1/a.dicom")
    cohort = MammographyCohort(tmp_path, tmp_path / "data", source="vindr-mammo")
    assert read_csv(cohort.manifest)[["label", "split", "density", "excluded"]].values.tolist() == [
        [1, "train", "c", ""],
        [0, "test", "a", "not in the download"],
    ]
    assert read_csv(cohort.store.lesions_or_scans)[["label", "x0", "lesion_type", "note"]].values.tolist() == [
        [1, 0, "calcification + mass", "a box was clipped to the image"]
    ]


@pytest.mark.parametrize(
    ("protocol", "expected", "deaths"), [("strict", (483, 117), 12), ("published", (497, 121), 16)]
)
def test_mmist_counts_and_its_missing_stage_shortcut(real_data, tmp_path, protocol, expected, deaths):
    cohort = KidneyCohort(tmp_path, real_data / "mmist-ccrcc", source="mmist-ccrcc", protocol=protocol)
    manifest, inspected, splits = map(read_csv, (cohort.manifest, cohort.store.inspected, cohort.splits))
    assert (sizes(splits), manifest.label[splits.split == "test"].sum()) == (expected, deaths)
    assert inspected.groupby("modality").sample_id.nunique().to_dict() == {"ct": 239, "mri": 52, "wsi": 618}
    normal = inspected[(inspected.chosen == 1) & (inspected.tissue == "normal")]
    assert normal.sample_id.str[:2].value_counts().to_dict() == {"TC": 106, "C3": 74}
    assert inspected[inspected.sample_id.str.startswith("C3")].tissue.value_counts().to_dict()["normal"] == 218
    audit = read_csv(cohort.audit)
    assert audit.detail.str.startswith("ajcc_path_tumor_stage: 18 of the 18 patients with no value").any()
    assert audit.summary.str.contains("They are 180 of the 618 chosen ones").any()
    assert "stop" not in set(audit.severity)
    for seed in range(5):
        shuffled = manifest.assign(label=np.random.default_rng(seed).permutation(manifest.label))
        assert "shortcut" not in set(
            audit_cohort(
                shuffled, inspected, inspected, splits, AuditRules(study_named("kidney"), protocol == "strict")
            ).kind
        )
