"""Volumes as archives and converters deliver them."""

import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.errors import InputError, UnusableScanError
from oncobench.imaging.volume import open_volume, read_volume

VOXELS = np.random.default_rng(0).integers(100, 1000, (6, 16, 16)).astype(np.int16)
LONGER = np.random.default_rng(1).integers(100, 1000, (9, 16, 16)).astype(np.int16)
OBLIQUE = np.array([[0.8, 0, 0, 5], [0, 0.54, -2.4, -7], [0, 0.72, 1.8, 9], [0, 0, 0, 1]])


def voxels_of(path):
    return sitk.GetArrayFromImage(read_volume(path))


def write_nifti(path, voxels=VOXELS, affine=OBLIQUE, kind=nibabel.Nifti1Image):
    kind(voxels.T, affine).to_filename(path)
    return path


def write_series(folder, voxels, **header):
    for z, pixels in enumerate(voxels):
        place = {"ImagePositionPatient": [0, 0, 2 * z], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        write_dicom(folder / f"{z}.dcm", pixels, **place | {"PixelSpacing": [1, 1], "Modality": "CT"} | header)


def assert_same(volume, expected):
    assert np.array_equal(sitk.GetArrayFromImage(volume), sitk.GetArrayFromImage(expected))
    for getter in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(volume, getter)() == pytest.approx(getattr(expected, getter)(), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("qform", [0, 1])
@pytest.mark.parametrize("sform", [0, 1, 2])
@pytest.mark.parametrize("unit", ["mm", "meter"])
def test_an_ordinary_nifti_equals_simpleitk(tmp_path, qform, sform, unit):
    image = nibabel.Nifti1Image(VOXELS.T, OBLIQUE)
    image.set_sform(OBLIQUE, sform)
    image.set_qform(np.diag([-0.8, 0.9, 3, 1]), qform)
    image.header.set_slope_inter(0.5, -100)
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(tmp_path / "scan.nii")
    assert_same(read_volume(tmp_path / "scan.nii"), sitk.ReadImage(tmp_path / "scan.nii"))


def test_a_real_nifti_equals_simpleitk(real_data):
    path = real_data / "ct-mr/example_ct.nii.gz"
    assert_same(read_volume(path), sitk.ReadImage(path))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("scan.nii.gz", nibabel.Nifti1Image), ("scan.nii.gz", nibabel.Nifti2Image), ("scan.img", nibabel.Nifti1Pair)],
)
def test_the_named_nifti_is_read_and_not_its_neighbour(tmp_path, name, kind):
    write_nifti(tmp_path / "scan.nii", LONGER)
    expected = sitk.ReadImage(write_nifti(tmp_path / "alone.nii"))
    assert_same(read_volume(write_nifti(tmp_path / name, kind=kind)), expected)
    (tmp_path / name).write_bytes(b"")
    with pytest.raises(InputError, match=f"{name}: .*damaged"):
        read_volume(tmp_path / name)


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz", "scan.img", "scan.nrrd", "scan.mha"])
@pytest.mark.parametrize("lost", [4, 1000])
def test_a_truncated_volume_is_refused(tmp_path, name, lost):
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-lost])
    with pytest.raises(InputError, match=f"{name}: .*damaged"):
        read_volume(tmp_path / name)


def test_a_changed_byte_in_a_compressed_nifti_is_refused(tmp_path):
    packed = bytearray(gzip.compress(write_nifti(tmp_path / "plain.nii").read_bytes(), compresslevel=0))
    packed[1000] ^= 1
    (tmp_path / "scan.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        read_volume(tmp_path / "scan.nii.gz")


def test_a_time_series_gives_its_first_volume_without_nans(tmp_path):
    series = np.stack([VOXELS, 2 * VOXELS]).astype(np.float32)
    series[0, 0, 0, 0] = np.nan
    assert np.array_equal(voxels_of(write_nifti(tmp_path / "scan.nii", series)), np.nan_to_num(series[0]))


@pytest.mark.parametrize(("shear", "resampled"), [(0.01, False), (0.7, True), (-0.7, True)])
def test_a_sheared_nifti_is_read_in_place(tmp_path, shear, resampled):
    affine = np.diag([1.0, 1, 2, 1])
    affine[1, 2] = shear
    z, y, x = np.mgrid[:16, :32, :32].astype(np.float32)
    volume, note = open_volume(write_nifti(tmp_path / "scan.nii", x + 2 * y + 3 * z, affine))
    assert ("resampled" in note) == resampled
    for index in [(4, 2, 1), (25, 29, 14), (4, 2, 14)]:
        point = (affine @ [*index, 1])[:3] * [-1, -1, 1]
        assert volume.EvaluateAtPhysicalPoint(point.tolist()) == pytest.approx(np.dot(index, [1, 2, 3]), abs=0.01)


@pytest.mark.parametrize("degrees", [-25, 12])
def test_a_ball_under_a_tilted_gantry_is_round(tmp_path, degrees):
    cos, sin = round(np.cos(np.radians(degrees)), 6), round(np.sin(np.radians(degrees)), 6)
    z, y, x = np.mgrid[:32, :48, :48]
    ball = (x - 24) ** 2 + ((y - 24) * cos) ** 2 + (2 * z - (y - 24) * sin - 32) ** 2 < 15**2
    write_series(tmp_path, ball.astype(np.int16) * 1000 - 1000, ImageOrientationPatient=[1, 0, 0, 0, cos, -sin])
    volume = read_volume(tmp_path)
    inside = np.argwhere(sitk.GetArrayFromImage(volume) > -500)[:, ::-1] * volume.GetSpacing()
    assert np.sqrt(5 * np.linalg.eigvalsh(np.cov(inside.T))) == pytest.approx([15] * 3, abs=0.4)


@pytest.mark.parametrize(
    ("modality", "other", "named"),
    [
        ("CT", {"Modality": "PT"}, "PET"),
        ("CT", {"Modality": "NM"}, "SPECT"),
        ("CT", {"Modality": "SEG"}, "segmentation"),
        ("CT", {"Modality": "RTDOSE"}, "dose"),
        ("MR", {"Modality": "MR", "ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]}, "phase"),
        ("MR", {"Modality": "MR", "ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "map"),
        ("MR", {"Modality": "MR", "SeriesDescription": "gre_field_mapping"}, "map"),
    ],
)
def test_anatomy_is_chosen_over_a_longer_volume_of_another_kind(tmp_path, modality, other, named):
    write_series(tmp_path / "a", LONGER, **other)
    write_series(tmp_path / "b", VOXELS, Modality=modality, SeriesDescription="arterial phase")
    volume, note = open_volume(tmp_path)
    assert np.array_equal(sitk.GetArrayFromImage(volume), VOXELS)
    assert named in note


def test_pet_alone_is_read_but_ct_with_mr_is_ambiguous(tmp_path):
    for modality in ("PT", "CT", "MR"):
        write_series(tmp_path / modality, VOXELS, Modality=modality)
    assert np.array_equal(voxels_of(tmp_path / "PT"), VOXELS)
    with pytest.raises(UnusableScanError, match="both CT and MR"):
        read_volume(tmp_path)


def test_slices_with_a_series_uid_each_are_stacked_by_series_number(tmp_path):
    for number, voxels in enumerate([VOXELS, LONGER]):
        for z, pixels in enumerate(voxels):
            own = {"SeriesInstanceUID": uid.generate_uid(), "ImagePositionPatient": [0, 0, 2 * z + 12 * number]}
            write_series(tmp_path / f"{number}-{z}", [pixels], SeriesNumber=number, **own)
    assert np.array_equal(voxels_of(tmp_path), LONGER)


@pytest.mark.parametrize(
    ("dtype", "bits", "stored", "declared"),
    [
        ("u2", 16, 63536, {"PixelPaddingValue": 63536}),
        ("u2", 12, 63536, {"PixelPaddingValue": 63536}),
        ("i2", 16, -2000, {"PixelPaddingValue": -2000}),
        ("u2", 16, 5005, {"PixelPaddingValue": 5010, "PixelPaddingRangeLimit": 5000}),
        ("u2", 16, 500, {"PixelPaddingValue": 500}),  # which tissue has too
    ],
)
def test_declared_padding_is_air(tmp_path, dtype, bits, stored, declared):
    voxels = np.where(VOXELS == 500, 501, VOXELS).astype(dtype)
    voxels[:, 8, 8] = 500
    expected = voxels.astype(float) - 1024
    voxels[:, :4, :4], expected[:, :4, :4] = stored, -1024
    write_series(tmp_path, voxels, BitsStored=bits, RescaleSlope=1, RescaleIntercept=-1024, **declared)
    assert np.array_equal(voxels_of(tmp_path), expected)
