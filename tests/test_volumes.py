import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from oncobench import read_volume
from oncobench.cohorts.phantoms.dicom import write_dicom
from oncobench.errors import InputError, UnusableScanError
from oncobench.features.encoders import PictureEncoder, VolumeEncoder
from oncobench.features.medicalnet import MedicalNet
from oncobench.kidney.settings import Extraction

OBLIQUE = [1, 0, 0, 0, 0.8, 0.6]
NORMAL = np.array([0, -0.6, 0.8])


def write_stack(folder, depths, base=0, orientation=OBLIQUE, **header):
    """Each slice's value is base + 10 x its depth."""
    for depth in np.random.default_rng(base).permutation(depths):
        geometry = {
            "ImagePositionPatient": (depth * NORMAL).round(4).tolist(),
            "ImageOrientationPatient": orientation,
            "PixelSpacing": [0.5, 0.75],
        }
        units = {"RescaleSlope": 2, "RescaleIntercept": -1000, "InstanceNumber": 1}
        name = f"{len(list(folder.glob('*')))}.dcm"
        write_dicom(
            folder / name, np.full((4, 6), (base + 10 * depth + 1000) // 2, np.uint16), **geometry | units | header
        )


def profile(folder):
    return sitk.GetArrayFromImage(read_volume(folder))[:, 0, 0].tolist()


def test_slices_are_ordered_by_geometry_in_real_units(tmp_path):
    write_stack(tmp_path, [0, 2, 4, 6, 8])
    write_stack(tmp_path, [3], 500, orientation=[1, 0, 0, 0, 0, -1])  # an untagged coronal image
    write_stack(tmp_path, [5], 600, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    volume = read_volume(tmp_path)
    assert profile(tmp_path) == [0, 20, 40, 60, 80]
    assert volume.GetSpacing() == pytest.approx((0.75, 0.5, 2))
    assert volume.TransformIndexToPhysicalPoint((0, 0, 4)) == pytest.approx(8 * NORMAL)


@pytest.mark.parametrize(
    ("tag", "second"),
    [
        ("AcquisitionNumber", [0, 2, 4]),
        ("AcquisitionNumber", [1, 3, 5]),
        ("EchoTime", [0, 2, 4]),
        ("InstanceNumber", [0, 2, 4]),
    ],
)
def test_interleaved_acquisitions_are_never_mixed(tmp_path, tag, second):
    write_stack(tmp_path, second, 500, **{tag: 2, "InstanceNumber": 2})
    write_stack(tmp_path, [0, 2, 4], **{tag: 1})
    assert profile(tmp_path) == [0, 20, 40]


def test_consecutive_acquisitions_stay_one_volume_and_a_lost_slice_is_interpolated(tmp_path):
    write_stack(tmp_path, [0, 2, 4], AcquisitionNumber=1)
    write_stack(tmp_path, [6, 10, 12], AcquisitionNumber=2)
    assert profile(tmp_path) == pytest.approx([0, 20, 40, 60, 80, 100, 120])


def test_unusable_folders(tmp_path):
    write_stack(tmp_path / "scout", [0, 1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    with pytest.raises(UnusableScanError, match="localizer"):
        read_volume(tmp_path / "scout")
    write_stack(tmp_path / "mixed/a", [0, 1], PatientID="a")
    write_stack(tmp_path / "mixed/b", [0, 1], PatientID="b")
    with pytest.raises(InputError, match="more than one patient"):
        read_volume(tmp_path / "mixed")


@pytest.mark.parametrize("name", ["KiTS-00000-late", "TCGA-DD-A4NJ-vibe-post"])
def test_real_series_equal_simpleitk_whatever_their_file_names(real_data, tmp_path, name):
    folder = real_data / "ct-mr" / name
    expected = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    for number, file in enumerate(np.random.default_rng(0).permutation(sorted(folder.iterdir()))):
        shutil.copyfile(file, tmp_path / str(number))
    volume = read_volume(tmp_path)
    assert np.array_equal(sitk.GetArrayFromImage(volume), sitk.GetArrayFromImage(expected))
    for getter in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(volume, getter)() == pytest.approx(getattr(expected, getter)(), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "slices"), [("siemens-dual-echo", 8), ("philips-study-with-localizer", 4), ("eCT_Supplemental.dcm", 2)]
)
def test_real_awkward_series(real_data, name, slices):
    assert read_volume(real_data / "ct-mr" / name).GetDepth() == slices


def test_medicalnet_loads_the_documented_checkpoint_whole_or_not_at_all(tmp_path):
    torch.manual_seed(0)
    source = MedicalNet().eval()
    state = {f"module.{name}": value for name, value in source.state_dict().items()}
    assert state["module.layer3.0.conv1.weight"].shape == (256, 128, 3, 3, 3)
    assert not any("downsample" in name for name in state)
    torch.save({"state_dict": state}, tmp_path / "whole.pth")
    encoder = VolumeEncoder("medicalnet", str(tmp_path / "whole.pth"), [8, 32, 32], torch.device("cpu"))
    torch.testing.assert_close(encoder.network.state_dict(), source.state_dict())
    assert encoder(np.random.default_rng(0).normal(size=(5, 40, 40)).astype("f4")).shape == (512,)
    del state["module.layer4.1.conv2.weight"]
    torch.save({"state_dict": state}, tmp_path / "part.pth")
    with pytest.raises(InputError, match="lacks layer4.1.conv2.weight"):
        VolumeEncoder("medicalnet", str(tmp_path / "part.pth"), [8, 32, 32], torch.device("cpu"))


def test_the_slide_encoder_equals_a_plain_truncated_resnet(tmp_path):
    import timm
    from safetensors.torch import save_file

    torch.manual_seed(0)
    net = timm.create_model("resnet50", zero_init_last=False)
    net(torch.randn(4, 3, 32, 32))  # gives the batch norms some statistics
    save_file(net.eval().state_dict(), tmp_path / "weights.safetensors")
    tiles = np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)
    standard = (torch.tensor(tiles) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        expected = torch.nn.Sequential(*list(net.children())[:7])(standard.permute(0, 3, 1, 2)).mean((0, 2, 3))
    name, stride = Extraction().encoders()["slide"]
    encoder = PictureEncoder(name, str(tmp_path / "weights.safetensors"), torch.device("cpu"), stride)
    encoder.backbone.in_bfloat16 = False
    assert encoder.encode_tiles([tiles[:3], tiles[3:]]).mean(0) == pytest.approx(expected.numpy(), rel=1e-3, abs=1e-3)
