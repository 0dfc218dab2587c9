"""Exports that would lose their grey levels if they were taken at their word."""

import struct

import cv2
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from oncobench import read_mammogram
from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.errors import InputError
from tests.films import breast_of, draw_film, in_bits, saved
from tests.test_pixels import lut, read

FILM = draw_film()
STORED = in_bits(FILM, 12)


def error(image, expected=FILM):
    return np.abs(image - expected).max()


@pytest.mark.parametrize(("used", "declared"), [(12, 16), (14, 16), (16, 12), (12, 12)])
def test_a_voi_lut_is_read_at_the_depth_of_its_entries(tmp_path, used, declared):
    table = lut([4096, 0, declared], in_bits(np.linspace(0, 1, 4096) ** 2, used))
    assert error(read(tmp_path, STORED, VOILUTSequence=[table]), FILM**2) < 0.001


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(("centre", "width"), [(128, 256), (32768, 65536), (8192, 16384), (9000, 100), (4090, 100)])
def test_a_window_that_misses_the_tissue_gives_way(tmp_path, centre, width, inverted):
    header = {"PhotometricInterpretation": "MONOCHROME1"} if inverted else {}
    header |= {"WindowCenter": 4096 - centre if inverted else centre, "WindowWidth": width}
    assert error(read(tmp_path, 4095 - STORED if inverted else STORED, **header)) < 0.001
    assert "window" in breast_of(tmp_path / "image").doubt


def test_a_narrow_window_on_the_tissue_is_kept(tmp_path):
    image = read(tmp_path, STORED, WindowCenter=2500, WindowWidth=800, VOILUTFunction="LINEAR_EXACT")
    assert error(image, ((STORED - 2100.0) / 800).clip(0, 1)) < 1e-6


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("kind", ["text", "plate", "hot pixel"])
def test_a_white_label_does_not_set_the_range(tmp_path, bits, kind):
    label = np.zeros(FILM.shape, np.uint8)
    if kind == "text":
        cv2.putText(label, "LCC", (280, 40), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2, cv2.LINE_AA)
    else:
        label[np.s_[:90, 270:] if kind == "plate" else np.s_[7, 300]] = 255
    image = read_mammogram(saved(tmp_path / "a.png", np.maximum(in_bits(FILM, bits), 257 * label.astype("u2"))))
    assert error(image[label == 0], FILM[label == 0]) < 0.001


@pytest.mark.parametrize(("name", "channels"), [("a.png", 3), ("a.png", 4), ("a.tiff", 3), ("a.ppm", 3)])
def test_equal_16_bit_channels_keep_their_depth(tmp_path, name, channels):
    pixels = np.dstack([STORED, STORED, STORED, np.full_like(STORED, 65535)][:channels])
    assert error(read_mammogram(saved(tmp_path / name, pixels))) < 0.001


@pytest.mark.parametrize("frame", [None, 0, 1])
@pytest.mark.parametrize("negative", [False, True])
def test_tissue_is_bright_in_a_frame_of_either_colour(tmp_path, negative, frame):
    pixels = 1 - FILM if negative else FILM
    margin = 0 if frame is None else 90
    image = read_mammogram(saved(tmp_path / "a.png", in_bits(np.pad(pixels, margin, constant_values=frame or 0), 8)))
    assert error(image[margin : margin + 480, margin : margin + 360]) < 0.003
    assert ("negative" in breast_of(tmp_path / "a.png").doubt) == negative


def test_a_large_white_implant_is_no_negative(tmp_path):
    film = cv2.ellipse(FILM[10:470, :280].copy(), (0, 230), (225, 185), 0, 0, 360, 1, -1)
    assert error(read_mammogram(saved(tmp_path / "a.png", in_bits(film, 8))), film) < 0.003


def irregular_jpeg(blocks):
    """Twelve bits in flat 8 x 8 blocks. The scan header ends the spectrum at 0, as some old encoders' do."""
    bits = ""
    for step in np.diff(blocks.ravel().astype(int), prepend=2048).tolist():
        length = abs(step).bit_length()
        bits += f"{length:04b}" + f"{step if step > 0 else step + 2**length - 1:016b}"[16 - length :] + "0"
    segments = [
        (0xDB, bytes([0] + [8] * 64)),
        (0xC1, struct.pack(">BHH4B", 12, *(8 * side for side in blocks.shape), 1, 1, 0x11, 0)),
        (0xC4, bytes([0, 0, 0, 0, 13] + [0] * 12 + list(range(13)))),
        (0xC4, bytes([0x10, 1] + [0] * 16)),
        (0xDA, bytes([1, 1, 0, 0, 0, 0])),
    ]
    header = b"".join(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in segments)
    scan = np.packbits([int(bit) for bit in bits + "1" * (-len(bits) % 8)]).tobytes()
    return b"\xff\xd8" + header + scan.replace(b"\xff", b"\xff\x00") + b"\xff\xd9"


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_12_bit_jpeg_reads_as_its_uncompressed_twin_unless_it_is_cut(tmp_path, photometric):
    blocks = (STORED if photometric == "MONOCHROME2" else 4095 - STORED)[::8, ::8]
    header = {"RescaleSlope": 2, "RescaleIntercept": -100, "WindowCenter": 4000, "WindowWidth": 8000, "BitsStored": 12}
    write_dicom(tmp_path / "plain", blocks.repeat(8, 0).repeat(8, 1), PhotometricInterpretation=photometric, **header)
    dataset, stream = pydicom.dcmread(tmp_path / "plain"), irregular_jpeg(blocks)
    dataset.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    for name, content in {"whole": stream, "cut": stream[:-900]}.items():
        dataset.add_new("PixelData", "OB", encapsulate([content]))
        dataset.save_as(tmp_path / name)
    assert error(read_mammogram(tmp_path / "whole"), read_mammogram(tmp_path / "plain")) < 0.001
    with pytest.raises(InputError, match="cut: .*damaged"):
        read_mammogram(tmp_path / "cut")


def test_a_synthetic_2d_view_takes_its_window_from_its_functional_group(tmp_path):
    window, group = pydicom.Dataset(), pydicom.Dataset()
    window.WindowCenter, window.WindowWidth, group.FrameVOILUTSequence = 4096, 8192, [window]
    header = {"SOPClassUID": uid.BreastTomosynthesisImageStorage, "SharedFunctionalGroupsSequence": [group]}
    image = read(tmp_path, STORED, ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"], **header)
    assert error(image, FILM / 2) < 0.001


def test_a_regular_jpeg_that_is_cut_short_is_refused(tmp_path):
    write_dicom(tmp_path / "cut", in_bits(FILM, 8))
    dataset, stream = pydicom.dcmread(tmp_path / "cut"), cv2.imencode(".jpg", in_bits(FILM, 8))[1].tobytes()
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([stream[:-900]]), uid.JPEGBaseline8Bit
    dataset.save_as(tmp_path / "cut")
    with pytest.raises(InputError, match="cut: .*cut short"):
        read_mammogram(tmp_path / "cut")
