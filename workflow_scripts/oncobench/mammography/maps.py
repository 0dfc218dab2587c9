"""A frozen backbone's maps: extracted once, for tissue cells only, and shared by all models and seeds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from oncobench.errors import InputError
from oncobench.features.backbone import Backbone
from oncobench.features.device import has_fast_bfloat16, pick_device
from oncobench.features.jobs import weights_path
from oncobench.mammography.cells import grid_centres
from oncobench.mammography.jobs import ExtractMaps
from oncobench.mammography.store import ImageStore
from oncobench.storage.files import Json, atomic, read_json, require_space, write_json
from oncobench.training.networks import save_weights
from oncobench.workflow.keys import Trace

# Later stages are coarser than a small lesion, and more specific to ImageNet.
FROZEN_STRIDE = 16
BACKBONE_FILE = "backbone.safetensors"
PIXELS_WORTH_BFLOAT16 = 100_000


def use_bfloat16(precision: str, size: Sequence[int], device: torch.device) -> bool:
    """What the setting `precision` comes to, for images of this size on this device."""
    if precision == "auto":
        return has_fast_bfloat16(device) and size[0] * size[1] >= PIXELS_WORTH_BFLOAT16
    return precision == "bfloat16"


class Extractor:
    """From one image to the vectors and places of its tissue cells."""

    def __init__(self, backbone: Backbone, size: Sequence[int], device: torch.device) -> None:
        self.backbone, self.device = backbone.eval(), device
        self.shape = backbone.map_shape(size)
        x, y = grid_centres(size, self.shape[1:], torch.device("cpu")).long().numpy().T
        self.probes = y.clip(0, size[0] - 1), x.clip(0, size[1] - 1)
        backbone.to(device)

    def tissue_places(self, image: np.ndarray) -> np.ndarray:
        """The cells whose middles lie on tissue, or all of them if none does."""
        places = np.flatnonzero(image[self.probes])
        return places if len(places) else np.arange(len(self.probes[0]))

    @torch.no_grad()
    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features = self.backbone(torch.tensor(image, device=self.device)[None, None] / 255)
        places = self.tissue_places(image)
        return features[0].flatten(1).T[places].clamp(-65000, 65000).half().cpu().numpy(), places


def extract_maps(job: ExtractMaps, trace: Trace) -> None:
    """`maps.json` says where each sample's cells lie in the arrays beside it, and what made them."""
    store, weights = ImageStore(job.store), weights_path(job.weights)
    images = store.images[(store.images.shard == job.shard) & (store.images.excluded == "")]
    made_by, folder = trace.key(weights and trace.read(weights)), job.maps.with_name("cells")

    def extract() -> Json:
        where = pick_device(job.at.device)
        torch.manual_seed(0)  # matters only for a backbone that was asked for without weights
        network = Backbone(job.backbone, weights, FROZEN_STRIDE)
        if job.shard == 0:
            save_weights(network, folder / BACKBONE_FILE)
        extractor = Extractor(network, store.size, where)
        pixels = len(images) * store.size[0] * store.size[1]
        network.speed_up(where, use_bfloat16(job.precision, store.size, where), pixels)
        starts = _write_cells(extractor, store, images.index.tolist(), folder / "vectors.npy")
        return {"starts": starts, "map": extractor.shape, "bfloat16": network.in_bfloat16}

    found = trace.reuse(folder, [made_by, images.stored_hash.tolist()], extract)
    record = {"samples": images.index.tolist(), "made_by": made_by, "content": trace.wrote(folder)}
    write_json(found | record, job.maps)


def _write_cells(extractor: Extractor, store: ImageStore, samples: list[str], vectors: Path) -> list[int]:
    places = [extractor.tissue_places(store[sample]).astype(np.int32) for sample in samples]
    starts = np.cumsum([0, *map(len, places)]).tolist()
    require_space(vectors.parent, 2 * starts[-1] * extractor.shape[0], "this shard of the feature store")
    with atomic(vectors.with_name("places.npy")) as scratch:
        np.save(scratch, np.concatenate([np.empty(0, np.int32), *places]))
    with atomic(vectors) as scratch, scratch.open("wb") as stream:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": "<f2", "fortran_order": False, "shape": (starts[-1], extractor.shape[0])}
        )
        for sample in tqdm(samples, "features", unit="image", disable=None, leave=False):
            cells = extractor(store[sample])[0]
            if not np.isfinite(cells).all():
                raise InputError(f"{vectors}: the backbone gave values that are not finite. Check its weights.")
            stream.write(cells.tobytes())
    return list(starts)


class MapStore:
    """Each sample's tissue cells, memory-mapped."""

    def __init__(self, shards: Sequence[Path]) -> None:
        self.backbone_file = shards[0].with_name("cells") / BACKBONE_FILE
        self.made_by: str = read_json(shards[0])["made_by"]
        self.cells: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for shard in shards:
            record = read_json(shard)
            self.shape, self.in_bfloat16 = record["map"], record["bfloat16"]
            vectors, places = (
                np.asarray(np.load(shard.with_name("cells") / name, mmap_mode="r"))
                for name in ("vectors.npy", "places.npy")
            )
            for sample, start, end in zip(record["samples"], record["starts"], record["starts"][1:], strict=False):
                self.cells[sample] = vectors[start:end], places[start:end]

    def __call__(self, sample_id: str) -> tuple[np.ndarray, np.ndarray]:
        return self.cells[sample_id]
