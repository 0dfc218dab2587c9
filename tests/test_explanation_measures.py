import numpy as np
import pandas as pd
import pytest

from oncobench.imaging.geometry import cut, holds_centre, pack_outline, patch_boxes
from oncobench.mammography.explanations import localisation
from oncobench.mammography.explanations.coherence import coherence, compactness, describe_prototypes
from oncobench.mammography.explanations.evidence import rank_patches
from oncobench.mammography.explanations.faithfulness import measure_faithfulness
from oncobench.storage.tables import LEXICON

LESIONS = np.array([[100, 100, 200, 200], [400, 600, 530, 730]])
PATCHES = np.array([[150, 150, 280, 280], [400, 665, 530, 795], [90, 90, 220, 220]])


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (1, [0.102459, 0.051230, 0.185874, 0.092937]),
        (2, [0.333333, 0.217896, 0.5, 0.342937]),
        (3, [0.591716, 0.462525, 0.743494, 0.621747]),
        (0, [0] * 4),
    ],
)
def test_the_worked_overlap_example(count, expected):
    scores = localisation.score_patches(PATCHES[None, :count], LESIONS)
    assert [scores[name] for name in ("iou_all", "iou_all_mean", "dsc10", "dsc10_mean")] == pytest.approx(
        expected, abs=1e-6
    )
    assert scores["iou1"] == pytest.approx(25 / 244 if count else 0)


def test_mask_overlap_equals_counting_pixels():
    rng, box = np.random.default_rng(0), np.array([20, 30, 70, 60])
    for _ in range(50):
        lesion, covered = np.zeros((2, 200, 200), bool)
        cut(lesion, box)[:] = rng.random((30, 50)) < 0.5
        corner = rng.integers(0, 80, 2)
        patch = np.concatenate([corner, corner + 25])
        cut(covered, patch)[:] = True
        scores = localisation.score_patches(patch[None, None], box[None], [pack_outline(cut(lesion, box))])
        assert scores["mask_iou1"] == pytest.approx((lesion & covered).sum() / (lesion | covered).sum())


def test_froc_counts_each_lesion_once():
    patches = np.array([[0, 0, 50, 50], [90, 90, 220, 220], [91, 91, 221, 221], [600, 0, 700, 100]])
    found, alarms = localisation.match_candidates(patches, np.array([0.9, 0.8, 0.7, 0.6]), LESIONS)
    assert (found.tolist(), alarms.tolist()) == ([0.8, -np.inf], [0.9, 0.6])
    assert localisation.froc(found, alarms, images=2).tolist() == [0, 0, 0, 0.5, 0.5, 0.5, 0.5]


def test_the_worked_pef_coh_example():
    kinds = {
        "a": (["mass", "oval", "circumscribed", "", ""], 8, 2),
        "b": (["mass", "irregular", "spiculated", "", ""], 1, 9),
        "c": (["calcification", "", "", "pleomorphic", "clustered"], 4, 6),
        "d": (["calcification", "", "", "punctate", "segmental"], 5, 0),
        "e": (["mass", "oval", "obscured", "", ""], 3, 1),
        "f": (["calcification", "", "", "amorphous", "clustered"], 2, 2),
    }
    rows = [[*words, label, 0] for words, *counts in kinds.values() for label in np.repeat([0, 1], counts)]
    lesions = pd.DataFrame(rows, columns=[*LEXICON, "label", "x0"])
    hits = [
        [dict(zip(LEXICON, kinds[kind][0], strict=True)) if kind != "-" else None for kind in top]
        for top in ("aae-", "b---", "ccd-", "d---", "aaaa", "----", "aaaa")
    ]
    weights = np.array([[1, 0.5, 0, 0.7, 0.3, 0, 0], [0, 0.2, 2, 0, 0, 0.4, 0]])
    expected = {
        "relevance": 5 / 6,
        "uniqueness": 4 / 5,
        "coverage": 2 / 3,
        "class_specific": 3 / 4,
        "specialization": 3 / 5,
    }
    finer = {"type": 3 / 5, "shape": 2 / 3, "margin": 7 / 12, "morphology": 3 / 8, "distribution": 3 / 8}
    found = coherence(describe_prototypes(hits, weights, lesions), lesions)
    assert found == pytest.approx(
        expected | {f"specialization_{name}": value for name, value in finer.items()}, abs=1e-12
    )
    scores = np.array([0.9, 0.5, 0, 0.8, 0.2, 0.6, 1])
    compact = compactness(scores[None], weights, np.array([1]))
    assert [compact[name] for name in ("active_prototypes", "sparsity", "local_positive", "local_negative")] == [
        6,
        0.5,
        2,
        0,
    ]
    assert rank_patches(scores, weights[1]).tolist() == [5, 1]
    assert holds_centre(np.array([[150, 150, 280, 280], [151, 151, 281, 281]]), LESIONS[0]).tolist() == [True, False]


def test_boxes_without_descriptors_support_relevance_alone():
    lesions = pd.DataFrame([dict.fromkeys(LEXICON, "") | {"label": 1, "x0": 0}])
    found = coherence(describe_prototypes([lesions.to_dict("records"), [None]], np.ones((2, 2)), lesions), lesions)
    assert {name: value for name, value in found.items() if not np.isnan(value)} == {"relevance": 0.5}


def test_faithfulness_tells_a_true_explanation_from_a_misplaced_one():
    image = np.full((768, 384), 100, np.uint8)
    image[300:330, 100:130] = 250

    def explainer(offset):
        """Both decide by the brightest spot; one points elsewhere."""

        def explain(pixels, _):
            spot = np.argwhere(pixels > 200)
            centre = (spot.mean(0)[::-1] if len(spot) else np.zeros(2)) + offset
            return pixels.max() / 255, patch_boxes(centre[None], pixels.shape)

        return explain

    true, misplaced = (
        measure_faithfulness(explain, image, 1, *explain(image, 1), np.random.default_rng(0))
        for explain in map(explainer, (0, 200))
    )
    assert true["faithfulness"] > 0.5 and true["stability"] == 1
    assert misplaced["faithfulness"] == 0
