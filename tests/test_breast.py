"""What counts as a mammogram, what its crop keeps, and text on it."""

import cv2
import numpy as np
import pydicom
import pytest
from pydicom import uid
from sklearn.datasets import load_sample_image

from oncobench import read_mammogram
from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.errors import UnusableScanError
from oncobench.imaging.mammogram import open_mammogram
from oncobench.imaging.masks import read_mask
from tests.films import breast_of, draw_film, in_bits, saved

FILM = draw_film()
GREY = in_bits(0.7 * FILM, 8)
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"Modality": "CT"}, "modality is CT"),
        ({"Modality": "US", "BodyPartExamined": "BREAST"}, "modality is US"),
        ({"SOPClassUID": uid.MRImageStorage}, "modality is MR"),
        ({"Modality": "CR", "BodyPartExamined": "LEG"}, "body part is leg"),
        ({"Modality": "MG", "BodyPartExamined": "HAND"}, "body part is hand"),
        ({"Modality": "DX", "BodyPartExamined": "CHEST"}, "body part is chest"),
        ({"Modality": "DX", "StudyDescription": "Doe, left knee"}, "body part is knee"),
        ({"Modality": "DX", "BodyPartExamined": "DOE"}, "body part is not the breast"),
    ],
)
def test_a_header_that_names_something_else_is_refused(tmp_path, header, cause):
    write_dicom(tmp_path / "a.dcm", GREY, **header)
    with pytest.raises(UnusableScanError) as refusal:
        open_mammogram(tmp_path / "a.dcm")
    assert refusal.value.reason == f"not a mammogram: its {cause}"
    assert read_mammogram(tmp_path / "a.dcm").shape == GREY.shape


@pytest.mark.parametrize(
    "header",
    [
        {"Modality": "OT", **CAPTURE},
        {"Modality": "RG", "BodyPartExamined": "BREAST", **CAPTURE},
        {"Modality": "DX", "BodyPartExamined": "MAMMA"},
        {"Modality": "CR", "BodyPartExamined": "CHEST", "ViewPosition": "MLO"},
        {"Modality": "MG", "BodyPartExamined": "CHEST"},
    ],
)
def test_mammograms_in_other_guises_pass(tmp_path, header):
    write_dicom(tmp_path / "a.dcm", GREY, **header)
    assert np.array_equal(open_mammogram(tmp_path / "a.dcm").stored, GREY)


def as_rgb_dicom(path, rgb):
    write_dicom(path, GREY, **CAPTURE)
    dataset = pydicom.dcmread(path)
    dataset.set_pixel_data(rgb, "RGB", 8)
    dataset.save_as(path)
    return path


@pytest.mark.parametrize("write", [saved, as_rgb_dicom])
def test_colour_is_refused_but_grey_in_three_channels_is_not(tmp_path, write):
    for name in ("flower.jpg", "china.jpg"):
        with pytest.raises(UnusableScanError, match="not a mammogram: a colour image"):
            open_mammogram(write(tmp_path / "a.png", load_sample_image(name)))
    marked = cv2.circle(np.dstack([GREY] * 3), (100, 200), 40, (255, 0, 0), 3)
    assert np.array_equal(open_mammogram(write(tmp_path / "a.png", marked)).stored[250:], GREY[250:])


def test_a_red_mask_reads(tmp_path):
    mask = (FILM > 0.3).astype(np.uint8)
    assert np.array_equal(read_mask(saved(tmp_path / "a.png", np.dstack([0 * mask, 0 * mask, 255 * mask]))), mask)


@pytest.mark.parametrize("blur", [0.1, 12])
@pytest.mark.parametrize("fat", [0.08, 0.15])
def test_faint_fat_stays_beside_an_implant_or_a_dense_gland(tmp_path, fat, blur):
    dense = cv2.GaussianBlur(cv2.ellipse(np.zeros_like(FILM), (0, 240), (90, 110), 0, 0, 360, 1, -1), (0, 0), blur)
    crop = breast_of(saved(tmp_path / "a.png", in_bits(np.maximum(fat * FILM**2, dense), 12))).transform.crop
    alone = breast_of(saved(tmp_path / "b.png", in_bits(FILM**2, 12))).transform.crop
    assert crop == pytest.approx(alone, abs=10)


def written(origin, ink=255, scale=0.7, text="DOE 1961"):
    return cv2.putText(GREY.copy(), text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, ink, 1 + int(scale), cv2.LINE_AA)


@pytest.mark.parametrize(
    "pixels",
    [
        written((40, 240)),
        written((40, 240), 0),
        written((40, 240), scale=0.3),
        written((200, 200)),
        written((40, 240)).T,
    ],
    ids=["white", "black", "small", "across the skin", "turned"],
)
def test_text_over_the_breast_is_doubted(tmp_path, pixels):
    assert "burnt-in text" in breast_of(saved(tmp_path / "a.png", pixels)).doubt


def test_text_beside_the_breast_is_blanked_and_doubted_only_if_declared(tmp_path):
    for name, text, declared in [("a", "DOE 1961", "NO"), ("b", "ROE 1958", "YES")]:
        write_dicom(tmp_path / name, written((200, 45), text=text), BurnedInAnnotation=declared)
    first, second = (breast_of(tmp_path / name, (480, 240)) for name in "ab")
    assert np.array_equal(first.image, second.image)
    assert (first.doubt, second.doubt) == ("", "burnt-in text declared in the header")


def test_grain_and_calcifications_are_not_text(tmp_path):
    rng = np.random.default_rng(0)
    pixels = (GREY + rng.normal(0, 12, GREY.shape) * (GREY > 0)).clip(0, 255).astype(np.uint8)
    for centre in rng.normal((120, 240), 25, (15, 2)).astype(int).tolist():
        cv2.circle(pixels, centre, 1, 255, -1)
    assert breast_of(saved(tmp_path / "a.png", pixels)).doubt == ""


def test_of_the_mias_films_only_two_with_a_label_in_the_crop_are_doubted_for_text(real_data):
    films = sorted((real_data / "mini-mias/png").iterdir())
    assert [film.stem for film in films if "text" in breast_of(film).doubt] == ["mdb006", "mdb274"]
