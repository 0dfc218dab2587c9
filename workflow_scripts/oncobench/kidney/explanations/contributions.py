"""Each column's and modality's part in a patient's score, against a typical training patient."""

import numpy as np
import pandas as pd
import torch

from oncobench.kidney.base import CLINICAL
from oncobench.kidney.columns import as_numbers, encode, terms_of, typical_patient
from oncobench.kidney.pipeline import ATTENDED
from oncobench.kidney.trained import Applied
from oncobench.training.loop import scores_of
from oncobench.training.samples import Batch

BASELINE = "baseline"
MOST_ORDERS, MOST_STEPS = 4, 200
Places = dict[str, list[int] | slice]  # the parts of a batch's tensors that one term stands for


def contributions(applied: Applied) -> pd.DataFrame:
    """Shapley values, a column per term, from a few orders in which the patient's own values replace the typical ones.

    The changes along any order add up to the patient's score less the `baseline`. For a linear model all orders agree.
    """
    own, typical, terms = applied.selected, _typical(applied), _terms(applied)
    rng, baseline = np.random.default_rng(0), applied.outputs(typical)
    drawn = [rng.permutation(len(terms)) for _ in range(np.clip(MOST_STEPS // len(terms), 1, MOST_ORDERS))]
    orders = list(dict.fromkeys(tuple(order[::way]) for order in drawn for way in (1, -1)))
    found, places = np.zeros((len(baseline), len(terms))), list(terms.values())
    for order in orders:
        batch, before = dict(typical), baseline
        for term in order:
            batch |= _replaced(batch, own, places[term])
            after = applied.outputs(batch)
            found[:, term] += (after - before) / len(orders)
            before = after
    return pd.DataFrame(np.c_[baseline, found], columns=[BASELINE, *terms])


def without_each_modality(applied: Applied) -> dict[str, dict[str, np.ndarray]]:
    """The scores if a modality were missing, or if every column had its typical value."""
    own, typical, found = applied.selected, _typical(applied), {}
    modalities = [name for name in applied.model.reads if not name.endswith(ATTENDED)]
    for name in modalities if len(modalities) > 1 else ():
        absent = {
            f"{part}.present": torch.zeros_like(own[f"{part}.present"])
            for part in (name, name + ATTENDED)
            if part in own
        }
        changed = {key: typical[key] for key in (CLINICAL, "columns.raw")} if name == CLINICAL else absent
        found[name] = dict(scores_of(applied.model, applied.samples(own | changed)))
    return found


def _typical(applied: Applied) -> Batch:
    """Mean numbers, commonest categories and mean scans. Which scans a patient has stays as it is."""
    own, context = applied.selected, applied.model.context
    patient = typical_patient(context["coding"])
    values = {CLINICAL: encode(patient, context["coding"]), "columns.raw": as_numbers(patient, context["coding"])}
    typical = {name: torch.from_numpy(value).expand_as(own[name]) for name, value in values.items() if name in own}
    for name, mean in context["means"].items():
        vectors = torch.tensor(mean) * own[f"{name}.present"][:, None]
        typical |= {name: vectors, f"{name}.mean": vectors}
    return own | typical | {"row": torch.full_like(own["row"], -1)}


def _terms(applied: Applied) -> dict[str, Places]:
    model, terms = applied.model, dict[str, Places]()
    if CLINICAL in model.reads:
        owners = np.array([term.predictor for term in terms_of(model.context["coding"])])
        for place, name in enumerate(model.context["coding"]):
            terms[name] = {CLINICAL: np.flatnonzero(owners == name).tolist(), "columns.raw": [place]}
    for name in (name for name in model.reads if name != CLINICAL):
        keys = [name, f"{name}.mean", *["row"] * (name == model.tile_modality)]
        # A predictor may share a modality's name.
        title = name.removesuffix(ATTENDED) + " scans" * (name.removesuffix(ATTENDED) in model.context["coding"])
        terms[title] = terms.get(title, {}) | dict.fromkeys(keys, slice(None))
    return terms


def _replaced(batch: Batch, own: Batch, places: Places) -> Batch:
    changed = {name: batch[name].clone() for name in places}
    for name, place in places.items():
        changed[name][..., place] = own[name][..., place]
    return changed
