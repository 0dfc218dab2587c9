"""Scoring one run's explanations against the lesions, from tables alone."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from oncobench.imaging.geometry import holds_centre, patch_boxes, random_patches
from oncobench.mammography.explanations.coherence import Hits, coherence, compactness, describe_prototypes
from oncobench.mammography.explanations.evidence import Evidence, load_evidence, rank_patches, top_images
from oncobench.mammography.explanations.localisation import (
    FALSE_ALARMS_PER_IMAGE,
    froc,
    match_candidates,
    score_patches,
)
from oncobench.mammography.jobs import ScoreExplanations
from oncobench.mammography.store import ImageStore
from oncobench.storage.tables import BOX, read_csv, write_csv, write_model_scores

EXPORTED_PATCHES = 10
RANDOM_DRAWS = 20
PATCH_COLUMNS = ["sample_id", "rank", *BOX, "prototype", "category", "score", "weight", "contribution"]


@dataclass
class Explanation:
    """One image's patches in stored coordinates, best first."""

    sample: str
    patches: np.ndarray
    suspects: np.ndarray  # those that speak for malignancy
    confidence: np.ndarray


class Lesions:
    """A store's boxed lesions, for quick look-up."""

    def __init__(self, store: ImageStore) -> None:
        self.records = store.boxed.to_dict("records")
        self.rows = store.boxed.groupby("sample_id").indices
        self.boxes = store.boxed[BOX].to_numpy(float)

    def of(self, sample: str) -> np.ndarray:
        return self.rows.get(sample, np.empty(0, int))

    def hits(self, samples: np.ndarray, scores: np.ndarray, patches: np.ndarray) -> Hits:
        def hit(sample: str, score: float, patch: np.ndarray) -> dict | None:
            rows = self.of(sample)
            inside = rows[holds_centre(patch, self.boxes[rows])]
            return self.records[inside[0]] if score > 0 and len(inside) else None

        return [list(map(hit, *prototype)) for prototype in zip(samples, scores, patches, strict=True)]


def score_explanations(job: ScoreExplanations) -> None:
    """Write the top patches, the prototypes' descriptions, and the measures per image and per model."""
    store, folds = ImageStore(job.store), load_evidence(job.evidence)
    labels = read_csv(job.manifest).set_index("sample_id").label
    lesions = Lesions(store)
    explanations: list[Explanation] = []
    exported, described, measures = [], [], []
    for fold, found in enumerate(folds):
        classes = labels[found.samples].to_numpy(int) if job.protocol == "published" else found.prediction
        if found.scores.shape[1]:
            explanations += _ranked(found, classes, store.size)
            exported += [
                patch_rows(found, row, store.size, partial(store.in_original, sample))
                for row, sample in enumerate(found.samples)
            ]
        if found.has_prototypes:
            table, scores = _judge_prototypes(found, lesions, store)
            described.append(table.assign(fold=fold, name=found.names[table.prototype]))
            measures.append(scores | compactness(found.scores, found.weights, classes))
    per_image, overall = score_images(explanations, store, job.seed)
    write_csv(pd.concat(exported) if exported else pd.DataFrame(columns=PATCH_COLUMNS), job.patches)
    write_csv(pd.concat(described) if described else pd.DataFrame(columns=["fold", "prototype"]), job.prototypes)
    write_csv(per_image.merge(read_csv(job.faithfulness), how="left"), job.image_scores)
    write_model_scores(pd.DataFrame(measures).mean().to_dict() | overall, job.model_scores)


def _ranked(evidence: Evidence, classes: np.ndarray, size: tuple[int, int]) -> Iterator[Explanation]:
    boxes, towards_malignant = patch_boxes(evidence.centres, size), evidence.weights[1].clip(0)
    for row, (sample, scores) in enumerate(zip(evidence.samples, evidence.scores, strict=True)):
        suspects = rank_patches(scores, towards_malignant)
        strength = (scores * towards_malignant)[suspects]
        # Contributions are comparable within an image only, so the strongest takes the image's probability.
        confidence = evidence.probability[row] * strength / strength[:1]
        yield Explanation(
            sample, boxes[row, rank_patches(scores, evidence.weights[classes[row]])], boxes[row, suspects], confidence
        )


def patch_rows(
    evidence: Evidence, row: int, size: Iterable[int], to_original: Callable[[np.ndarray], np.ndarray]
) -> pd.DataFrame:
    """One image's top patches for its predicted class, in the original image's coordinates."""
    scores, weights = evidence.scores[row], evidence.weights[evidence.prediction[row]]
    order = rank_patches(scores, weights)[:EXPORTED_PATCHES]
    edges = to_original(patch_boxes(evidence.centres[row, order], tuple(size))).round(2).T
    named = (order, evidence.names[order]) if evidence.has_prototypes else (np.nan, "")
    values = [
        evidence.samples[row],
        np.arange(len(order)) + 1,
        *edges,
        *named,
        scores[order],
        weights[order],
        (scores * weights)[order],
    ]
    return pd.DataFrame(dict(zip(PATCH_COLUMNS, values, strict=True)))


def _judge_prototypes(evidence: Evidence, lesions: Lesions, store: ImageStore) -> tuple[pd.DataFrame, dict[str, float]]:
    hits = lesions.hits(
        evidence.nearest_samples, evidence.nearest_scores, patch_boxes(evidence.nearest_centres, store.size)
    )
    table = describe_prototypes(hits, evidence.weights, store.lesions)
    rows = top_images(evidence.scores, evidence.nearest_scores.shape[1])
    own = rows, np.arange(len(rows))[:, None]
    unseen = lesions.hits(evidence.samples[rows], evidence.scores[own], patch_boxes(evidence.centres[own], store.size))
    on_test = coherence(describe_prototypes(unseen, evidence.weights, store.lesions), store.lesions)
    return table, coherence(table, store.lesions) | {
        f"test_{name}": value for name, value in on_test.items() if name.startswith(("relevance", "specialization"))
    }


def score_images(
    explanations: list[Explanation], store: ImageStore, seed: int
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Each image's localisation beside that of as many random patches, and the FROC points."""
    lesions, rng = Lesions(store), np.random.default_rng(seed)
    rows, found, false_alarms = [], [np.empty(0)], [np.empty(0)]
    for explanation in explanations:
        own = lesions.of(explanation.sample)
        row: dict[str, object] = {"sample_id": explanation.sample}
        if len(own):
            truth = lesions.boxes[own], [lesions.records[lesion]["outline"] for lesion in own]
            chance = random_patches(store[explanation.sample], (RANDOM_DRAWS, len(explanation.patches)), rng)
            row |= score_patches(explanation.patches[None], *truth)
            row |= {f"random_{name}": value for name, value in score_patches(chance, *truth).items()}
        rows.append(row)
        malignant = [lesion for lesion in own if lesions.records[lesion]["label"] == 1]
        matched = match_candidates(explanation.suspects, explanation.confidence, lesions.boxes[malignant])
        found.append(matched[0])
        false_alarms.append(matched[1])
    curve = froc(np.concatenate(found), np.concatenate(false_alarms), len(rows))
    points = {
        f"froc_{allowance:g}": float(share) for allowance, share in zip(FALSE_ALARMS_PER_IMAGE, curve, strict=True)
    }
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["sample_id"]), points if not np.isnan(
        curve
    ).all() else {}
