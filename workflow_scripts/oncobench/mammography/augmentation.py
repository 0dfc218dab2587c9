"""Augmentation of whole batches on the device. Lesion boxes follow their images."""

import torch
from torch import Tensor
from torch.nn import functional as F

from oncobench.features.device import constant
from oncobench.imaging.geometry import PUBLISHED_SIZE
from oncobench.training.samples import Batch

NOISE = 0.005
LEVELS = 31


def augment(batch: Batch, kind: str) -> Batch:
    """`kind` is a value of the setting `augmentation`."""
    if kind == "none":
        return batch
    images = batch["image"]
    matrix, shift = {"affine": _affine, "views": _trivial, "flip": _flip}[kind](images)
    warped = warp(images, matrix, shift, "bilinear" if kind == "views" else "nearest")
    batch = batch | {"image": warped + NOISE * torch.randn_like(warped) if kind == "affine" else warped}
    if "boxes" in batch:
        batch["boxes"] = move_boxes(batch["boxes"], matrix, shift, images)
    return batch


def warp(images: Tensor, matrix: Tensor, shift: Tensor, mode: str) -> Tensor:
    """A pixel at (x, y) from the image's middle moves to `matrix @ (x, y) + shift`."""
    half = _half_extent(images)
    inverse = torch.linalg.inv_ex(matrix).inverse
    theta = torch.cat([inverse * half, -inverse @ shift[..., None]], 2) / half[:, None]
    # F.affine_grid would find the same places by a far slower matrix product.
    y, x = ((2 * torch.arange(side, device=images.device) + 1) / side - 1 for side in images.shape[2:])
    along_x, along_y, offset = theta[..., None, None].unbind(2)
    grid = (along_x * x + offset) + along_y * y[:, None]
    return F.grid_sample(images, grid.permute(0, 2, 3, 1), mode, align_corners=False)


def move_boxes(boxes: Tensor, matrix: Tensor, shift: Tensor, images: Tensor) -> Tensor:
    """Boxes keep their shape: the hull of a rotated box would grow beyond its lesion."""
    half = _half_extent(images)
    centres = ((boxes[..., :2] + boxes[..., 2:]) / 2 - half) @ matrix.mT + shift[:, None] + half
    reach = (boxes[..., 2:] - boxes[..., :2]) / 2 * matrix.det().abs().sqrt()[:, None, None]
    return torch.cat([centres - reach, centres + reach], -1)


def _half_extent(images: Tensor) -> Tensor:
    return constant([images.shape[3], images.shape[2]], images) / 2


def _uniform(images: Tensor, low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(len(images), *shape, device=images.device)


def _sign(images: Tensor, *shape: int) -> Tensor:
    return torch.where(_uniform(images, 0, 1, *shape) < 0.5, -1.0, 1.0)


def _matrix(degrees: Tensor, shear: Tensor, flip: Tensor) -> Tensor:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return torch.stack([cos * flip, cos * shear - sin, sin * flip, sin * shear + cos], 1).view(-1, 2, 2)


def _flip(images: Tensor) -> tuple[Tensor, Tensor]:
    """Mirrors and small shifts, which leave a lesion's shape and size as they are."""
    return torch.diag_embed(_sign(images, 2)), (_uniform(images, -0.1, 0.1, 2) * _half_extent(images)).round()


def _affine(images: Tensor) -> tuple[Tensor, Tensor]:
    matrix = _matrix(_uniform(images, -15, 15), _uniform(images, -25, 25).deg2rad().tan(), _sign(images))
    return matrix * _uniform(images, 0.8, 1.6, 1, 1), _uniform(images, -0.2, 0.2, 2) * _half_extent(images)


def _one_of(images: Tensor, operations: int) -> tuple[Tensor, Tensor]:
    """TrivialAugment: one operation per image, at one of 31 strengths of either sign."""
    chosen = torch.randint(operations, (len(images),), device=images.device)
    return chosen, torch.randint(LEVELS, (len(images),), device=images.device) / (LEVELS - 1) * _sign(images)


def _trivial(images: Tensor) -> tuple[Tensor, Tensor]:
    """The geometry that PIP-Net's two views share. The crop keeps the image's own aspect."""
    chosen, strength = _one_of(images, 5)
    _, shear, shift_x, shift_y, turn = (F.one_hot(chosen, 5) * strength[:, None]).unbind(1)
    zoom = _uniform(images, 0.95, 1, 1).rsqrt()
    shift = torch.stack([shift_x, shift_y], 1) * 16 * images.shape[2] / PUBLISHED_SIZE[0]
    crop_offset = (zoom - 1) * _uniform(images, -1, 1, 2) * _half_extent(images)
    return _matrix(15 * turn, 0.5 * shear, _sign(images)) * zoom[..., None], shift + crop_offset


def recolour(images: Tensor) -> Tensor:
    """One photometric change per image. Nothing moves, so two views match cell by cell."""
    chosen, strength = _one_of(images, 7)
    factor = (1 + 0.5 * strength).view(-1, 1, 1, 1)
    step = 2 ** (4 * strength.abs()).round().view(-1, 1, 1, 1) / 255
    operations = [
        lambda part, rows: part * factor[rows],
        lambda part, rows: torch.lerp(part.mean((2, 3), keepdim=True), part, factor[rows]),
        lambda part, rows: torch.lerp(F.avg_pool2d(part, 3, 1, 1), part, factor[rows]),
        lambda part, rows: (part / step[rows] + 1e-3).floor() * step[rows],
        lambda part, _: part / part.amax((2, 3), keepdim=True).clamp(min=1e-3),
        lambda part, _: _equalise(part),
    ]
    changed = images.clone()
    for number, operation in enumerate(operations):
        rows = (chosen == number).nonzero()[:, 0]
        if len(rows):
            changed[rows] = operation(images[rows], rows)
    return changed.clamp_(0, 1)


def _equalise(images: Tensor) -> Tensor:
    levels = (images.flatten(1).clamp(0, 1) * 255).long()
    counts = images.new_zeros(len(images), 256).scatter_add_(1, levels, (levels > 0).float())
    return (counts.cumsum(1) / counts.sum(1, keepdim=True).clamp(min=1)).gather(1, levels).view_as(images)
