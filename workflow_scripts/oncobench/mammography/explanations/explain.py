"""Running a trained model for its evidence."""

from functools import partial

import numpy as np
import pandas as pd

from oncobench.imaging.geometry import patch_boxes
from oncobench.mammography.base import MammographyModel
from oncobench.mammography.explanations.evidence import Evidence, rank_patches, save_evidence, top_images
from oncobench.mammography.explanations.faithfulness import MEASURES, measure_faithfulness
from oncobench.mammography.jobs import ExplainMammography
from oncobench.mammography.prototypes import PrototypeModel
from oncobench.mammography.samples import Mammograms
from oncobench.mammography.trained import Trained
from oncobench.storage.tables import read_csv, write_csv
from oncobench.training.jobs import model_folder
from oncobench.training.predictions import StoredModel
from oncobench.training.samples import Batch, collect

NEAREST = 10


def gather_evidence(model: MammographyModel, samples: Mammograms) -> Evidence:
    """The probabilities, with the patches behind them."""
    weights = model.class_weights()

    def explained(batch: Batch) -> Batch:
        output = model.explain(batch)
        scores = output.logits[:, :0] if output.scores is None else output.scores
        centres = scores[..., None].expand(-1, -1, 2) if output.centres is None else output.centres
        return {"probability": model.probability_of(output), "scores": scores, "centres": centres}

    found = {name: value.numpy() for name, value in collect(samples, explained).items()}
    evidence = Evidence(
        samples=np.array(samples.keys, str),
        prediction=(found["probability"] >= float(model.threshold)).astype(int),
        weights=np.ones((2, found["scores"].shape[1])) if weights is None else weights.cpu().numpy(),
        **found,
    )
    if isinstance(model, PrototypeModel):
        evidence.names, evidence.pictures = np.array(model.names(), str), model.pictures.cpu().numpy()
    return evidence


def explain(job: ExplainMammography) -> None:
    """Gather each fold's evidence on its test images, and probe some of them."""
    rows, seed = read_csv(job.blinded), job.seed
    stored = StoredModel(model_folder(job.trained), job.file, job.at.device)
    trained = job.images.scorer(stored, int((rows.fold == 0).sum()))
    store, samples = trained.store, trained.samples
    # Malignant images first, as those are where an explanation is acted on. All models get the same ones.
    tested = read_csv(job.manifest).merge(rows.sample_id[rows.split == "test"]).sample(frac=1, random_state=seed)
    probed = set(tested.sort_values("label", ascending=False, kind="stable").sample_id[: job.probed])
    folds, probes = [], []
    for fold, part in rows.groupby("fold"):
        if not (part.split == "test").any():
            continue
        found = gather_evidence(trained.model(fold), samples(part.sample_id[part.split == "test"]))
        if isinstance(model := trained.model(fold), PrototypeModel):
            _add_training_images(found, model, gather_evidence(model, samples(part.sample_id[part.split == "train"])))
        for row in np.flatnonzero(np.isin(found.samples, list(probed))).tolist():
            verdict, image = int(found.prediction[row]), store[found.samples[row]]
            rng = np.random.default_rng([seed, fold, row])
            measures = measure_faithfulness(
                partial(_explain_image, trained, fold),
                image,
                verdict,
                *_case_for(found, row, verdict, trained.size),
                rng,
            )
            probes.append({"sample_id": found.samples[row], **measures})
        folds.append(found)
    save_evidence(folds, job.evidence)
    write_csv(pd.DataFrame(probes, columns=["sample_id", *MEASURES]), job.faithfulness)


def _add_training_images(evidence: Evidence, model: PrototypeModel, training: Evidence) -> None:
    evidence.source_samples = training.samples[model.source_rows.cpu().numpy()]
    evidence.source_centres = model.source_centres.cpu().numpy()
    rows = top_images(training.scores, NEAREST)
    own = rows, np.arange(len(rows))[:, None]
    evidence.nearest_samples, evidence.nearest_scores, evidence.nearest_centres = (
        training.samples[rows],
        training.scores[own],
        training.centres[own],
    )


def _case_for(evidence: Evidence, row: int, verdict: int, size: list[int]) -> tuple[float, np.ndarray]:
    probability = float(evidence.probability[row])
    order = rank_patches(evidence.scores[row], evidence.weights[verdict].clip(0))
    return probability if verdict else 1 - probability, patch_boxes(evidence.centres[row, order], size)


def _explain_image(trained: Trained, fold: int, image: np.ndarray, verdict: int) -> tuple[float, np.ndarray]:
    return _case_for(gather_evidence(trained.model(fold), trained.single(image)), 0, verdict, trained.size)
