import io

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from oncobench import read_mammogram
from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.errors import InputError, UnusableScanError

PICTURE = np.add.outer(np.linspace(0, 0.5, 64), np.linspace(0, 0.5, 48))


def read(path, pixels, dtype=np.uint16, **elements):
    write_dicom(path / "image", np.array(pixels, dtype, ndmin=2), **elements)
    return read_mammogram(path / "image").squeeze()


def lut(descriptor, entries):
    item = pydicom.Dataset()
    item.add_new("LUTDescriptor", "US", descriptor)
    item.add_new("LUTData", "OW", np.array(entries, "<u2").tobytes())
    return item


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("windowed", [False, True])
@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEG2000Lossless, uid.JPEGLSLossless])
def test_twins_of_one_image_read_alike(tmp_path, bits, inverted, windowed, syntax):
    stored = np.rint((2**bits - 1) * (1 - PICTURE if inverted else PICTURE)).astype("u1" if bits == 8 else "u2")
    header = {"WindowCenter": 2 ** (bits - 1), "WindowWidth": 2**bits} if windowed else {}
    header |= {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"} if inverted else {}
    path = tmp_path / ("image.png" if inverted else "image.dicom")
    write_dicom(path, stored, BitsStored=bits, **header)
    if syntax == uid.JPEGLSLossless:
        pytest.importorskip("jpeg_ls", reason="needs pyjpegls to write JPEG-LS")
    if syntax:
        dataset = pydicom.dcmread(path)
        dataset.compress(syntax)
        dataset.save_as(path)
    image = read_mammogram(path)
    assert image.dtype == np.float32
    assert np.abs(image - PICTURE).max() < 0.003


def test_baseline_jpeg_inside_dicom(tmp_path):
    stream, pixels = io.BytesIO(), np.rint(255 * PICTURE).astype("u1")
    Image.fromarray(pixels).save(stream, "JPEG", quality=100)
    write_dicom(tmp_path / "image", pixels, WindowCenter=128, WindowWidth=256)
    dataset = pydicom.dcmread(tmp_path / "image")
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([stream.getvalue()]), uid.JPEGBaseline8Bit
    dataset.save_as(tmp_path / "image")
    assert np.abs(read_mammogram(tmp_path / "image") - PICTURE).max() < 0.02


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_ordinary_pictures(tmp_path, name, dtype):
    Image.fromarray(np.rint(np.iinfo(dtype).max * PICTURE).astype(dtype)).save(tmp_path / name)
    assert np.abs(read_mammogram(tmp_path / name) - PICTURE).max() < 0.003


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("", [0, 0, 0.50505, 1, 1]),
        ("LINEAR_EXACT", [0, 0, 0.5, 0.99, 1]),
        ("SIGMOID", [0.01799, 0.1192, 0.5, 0.87653, 0.8808]),
    ],
)
def test_the_first_of_several_windows_follows_the_standard(tmp_path, function, expected):
    image = read(
        tmp_path, [0, 50, 100, 149, 150], WindowCenter=[100, 2000.5], WindowWidth=[100, 9], VOILUTFunction=function
    )
    assert image == pytest.approx(expected, abs=1e-5)


def test_rescaling_comes_before_the_window_and_inversion_after(tmp_path):
    header = {
        "RescaleSlope": 2,
        "RescaleIntercept": -100,
        "WindowCenter": 50,
        "WindowWidth": 100,
        "VOILUTFunction": "LINEAR_EXACT",
    }
    assert read(tmp_path, [50, 60, 100], PhotometricInterpretation="MONOCHROME1", **header) == pytest.approx(
        [1, 0.8, 0]
    )


def test_a_long_8_bit_lut_does_not_wrap_and_beats_a_window(tmp_path):
    tables = [lut([4096, 0, 8], np.arange(4096) // 16), lut([2, 0, 8], [9, 9])]
    image = read(tmp_path, [0, 255, 256, 2048, 4095], VOILUTSequence=tables, WindowCenter=5, WindowWidth=5)
    assert 255 * image == pytest.approx([0, 15, 16, 128, 255], abs=1e-3)


def test_a_modality_lut_clamps_at_its_ends(tmp_path):
    assert read(tmp_path, [0, 10, 11, 12, 99], ModalityLUTSequence=[lut([3, 10, 16], [0, 10, 40])]) == pytest.approx(
        [0, 0, 0.25, 1, 1]
    )


def test_signed_padding_is_background_and_outside_the_range(tmp_path):
    assert read(tmp_path, [-2000, -10, 0, 30], np.int16, BitsStored=13, PixelPaddingValue=-2000) == pytest.approx(
        [0, 0, 0.25, 1]
    )
    assert not read(tmp_path, [7, 7], PixelPaddingValue=7).any()


def test_bits_above_those_stored_are_ignored(tmp_path):
    assert read(tmp_path, [0x8000, 0x0800, 0x0FFF], BitsStored=12) == pytest.approx([0, 0.5, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"PresentationIntentType": "FOR PROCESSING"}, "raw"),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage}, "tomosynthesis"),
    ],
)
def test_other_kinds_of_image_are_set_aside(tmp_path, header, reason):
    with pytest.raises(UnusableScanError, match=reason):
        read(tmp_path, [0, 1], **header)


def test_bad_files_are_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="image: the header claims 400 megapixels"):
        read(tmp_path, [0, 1], Rows=20_000, Columns=20_000)
    write_dicom(tmp_path / "cut", np.ones((64, 64), np.uint16))
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-500])
    (tmp_path / "text.dcm").write_text("Service unavailable")
    for name in ("cut", "text.dcm", "absent"):
        with pytest.raises(InputError, match=f"{name}: "):
            read_mammogram(tmp_path / name)


def test_a_real_lossless_jpeg_matches_pydicom(real_data):
    dataset = pydicom.dcmread(real_data / "dicom/GH133.dcm")
    expected = pydicom.pixels.apply_voi_lut(dataset.pixel_array, dataset) / (
        2 ** dataset.VOILUTSequence[0].LUTDescriptor[2] - 1
    )
    assert np.abs(read_mammogram(real_data / "dicom/GH133.dcm") - expected)[dataset.pixel_array > 0].max() < 1e-6
