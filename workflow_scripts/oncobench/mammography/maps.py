"""A frozen backbone's maps: extracted once, for tissue cells only, and shared by all models and seeds."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from oncobench.errors import InputError
from oncobench.features.backbone import Backbone
from oncobench.features.device import has_fast_bfloat16, pick_device
from oncobench.mammography.cells import grid_centres
from oncobench.mammography.store import ImageStore, map_array
from oncobench.reuse import reuse_or_make
from oncobench.storage.files import atomic, file_hash, fingerprint, read_json, require_space, write_json
from oncobench.training.runs import save_weights

# Later stages are coarser than a small lesion, and more specific to ImageNet.
FROZEN_STRIDE = 16
BACKBONE_FILE = "backbone.safetensors"
PIXELS_WORTH_BFLOAT16 = 100_000


def use_bfloat16(precision: str, size: Sequence[int], device: torch.device) -> bool:
    if precision == "auto":
        return has_fast_bfloat16(device) and size[0] * size[1] >= PIXELS_WORTH_BFLOAT16
    return precision == "bfloat16"


class Extractor:
    def __init__(self, backbone: Backbone, size: Sequence[int], device: torch.device) -> None:
        self.backbone, self.device = backbone.eval(), device
        self.shape = backbone.measure(size)[0]
        x, y = grid_centres(size, self.shape[1:], torch.device("cpu")).long().numpy().T
        self.probes = y.clip(0, size[0] - 1), x.clip(0, size[1] - 1)
        backbone.to(device)

    def tissue_places(self, image: np.ndarray) -> np.ndarray:
        places = np.flatnonzero(image[self.probes])
        return places if len(places) else np.arange(len(self.probes[0]))

    @torch.no_grad()
    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        features = self.backbone(torch.tensor(image, device=self.device)[None, None] / 255)
        places = self.tissue_places(image)
        return features[0].flatten(1).T[places].clamp(-65000, 65000).half().cpu().numpy(), places


def extract_maps(
    inspected: Path, weights: list[Path], backbone: str, shard: int, device: str, code: str, maps: Path
) -> None:
    store = ImageStore(inspected)
    images = store.images[(store.images.shard == shard) & (store.images.excluded == "")]
    vectors = maps.with_name("vectors.npy")
    key = fingerprint(images.stored_hash.tolist(), [file_hash(file) for file in weights], code)

    def extract() -> dict[str, Any]:
        where = pick_device(device)
        torch.manual_seed(0)  # matters only for a backbone that was asked for without weights
        network = Backbone(backbone, "".join(map(str, weights)), FROZEN_STRIDE)
        if shard == 0:
            save_weights(network, maps.with_name(BACKBONE_FILE))
        extractor = Extractor(network, store.size, where)
        network.speed_up(where, use_bfloat16("auto", store.size, where), len(images) * store.size[0] * store.size[1])
        return _write_cells(extractor, store, images.index.tolist(), vectors) | {
            "map": extractor.shape,
            "bfloat16": network.in_bfloat16,
        }

    write_json(reuse_or_make(vectors, key, extract) | {"samples": images.index.tolist()}, maps)


def _write_cells(extractor: Extractor, store: ImageStore, samples: list[str], vectors: Path) -> dict[str, Any]:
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
    return {"starts": starts}


class MapStore:
    def __init__(self, shards: Sequence[Path]) -> None:
        self.backbone_file = shards[0].with_name(BACKBONE_FILE)
        self.cells: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for shard in shards:
            record = read_json(shard)
            self.shape, self.in_bfloat16 = record["map"], record["bfloat16"]
            vectors, places = (np.asarray(map_array(shard.with_name(name))) for name in ("vectors.npy", "places.npy"))
            for sample, start, end in zip(record["samples"], record["starts"], record["starts"][1:], strict=False):
                self.cells[sample] = vectors[start:end], places[start:end]

    def __call__(self, sample_id: str) -> tuple[np.ndarray, np.ndarray]:
        return self.cells[sample_id]
