"""Choosing the training cells that become LexiconNet's prototypes, and their names."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from oncobench.errors import CollapseError
from oncobench.mammography.samples import Mammograms
from oncobench.storage.files import Json

if TYPE_CHECKING:
    from oncobench.mammography.models.lexiconnet import Settings

NO_LESION = -1
CLASSES = ["benign", "malignant"]
TEMPERATURE = 4.0
COMMON = 8  # lesions of a kind; with fewer, it gets a prototype only while its class has few kinds
FEWEST_KINDS = 5
LESIONS_PER_PROTOTYPE = 10
MOST_CANDIDATES = 200
NEIGHBOURS = 10
EARNED = 0.9  # the purity that a name needs, of 1.5 at most
CLARITY = 0.03  # what a unit of the lesion logit is worth against purity: a clear example makes a better picture


@dataclass
class Survey:
    """What the network sees in each training film. A film offers a candidate per box, and one away from all boxes."""

    spots: Tensor  # films x spots x outputs
    attention: Tensor
    spot_kinds: Tensor
    vectors: Tensor  # films x candidates x outputs
    centres: Tensor
    verdicts: Tensor
    kinds: Tensor
    exists: Tensor
    noticed: Tensor  # whether the network attends to it


@dataclass
class Prototype:
    """A candidate of the survey, with what it stands for."""

    row: int
    slot: int
    label: int
    name: str
    purity: float  # among its most similar films: the share with its margin, and half the share with its label


@dataclass
class Family:
    """Candidates that would carry the same name."""

    name: str
    label: int
    members: Tensor  # films x candidates
    count: int
    fitting: Tensor  # films x spots: how well a spot suits the name


def nearness(vectors: Tensor, prototypes: Tensor) -> Tensor:
    """The logarithm of each vector's similarity to each prototype."""
    return -torch.cdist(vectors, prototypes, compute_mode="donot_use_mm_for_euclid_dist").square() / TEMPERATURE


def choose_prototypes(survey: Survey, films: Mammograms, kinds: list[Json], settings: "Settings") -> list[Prototype]:
    """Normal tissue comes first, and then the lesions, the commonest kind first."""
    # A film that may show a name gives no patch, unless there is no other.
    usable = survey.exists & torch.from_numpy(~films.with_text | films.with_text.all())[:, None]
    outlined, labels = films.annotations["outlined"][:, None], torch.from_numpy(films.labels)[:, None]
    elsewhere = usable & (survey.kinds == NO_LESION)
    normal = Family(
        "normal tissue", 0, elsewhere & outlined, settings.normal_prototypes, survey.spot_kinds == NO_LESION
    )
    chosen = _representatives(survey, normal)
    for label, word in enumerate(CLASSES):
        named = _lesion_families(survey, usable, kinds, label, settings)
        members = _preferring(elsewhere & ~outlined & (labels == label), _agrees(survey, label), FEWEST_KINDS)
        unnamed = Family(f"{word} finding", label, members, FEWEST_KINDS, (labels == label).expand_as(survey.attention))
        found = [prototype for family in named or [unnamed] for prototype in _representatives(survey, family)]
        best = sorted(found, key=lambda prototype: -prototype.purity)[:FEWEST_KINDS]
        chosen += [prototype for prototype in found if prototype.purity >= EARNED or prototype in best]
    if len({prototype.label for prototype in chosen}) < 2:
        raise CollapseError(
            "a class has no patch that could be its prototype. The breasts may be too small to hold one."
        )
    return chosen


def _agrees(survey: Survey, label: int) -> Tensor:
    return survey.noticed & ((survey.verdicts > 0) == label)


def _preferring(members: Tensor, preferred: Tensor, least: int) -> Tensor:
    return members & preferred if (members & preferred).sum() >= least else members


def _lesion_families(
    survey: Survey, usable: Tensor, kinds: list[Json], label: int, settings: "Settings"
) -> list[Family]:
    """A lesion that the network misses or misjudges would teach a reader nothing about it."""
    numbers = [number for number, kind in enumerate(kinds) if kind["label"] == label]
    # A type alone, such as "mass", is a name only where no lesion of that type is described further.
    numbers = [
        n for n in numbers if not any(kinds[m]["category"].startswith(kinds[n]["category"] + ",") for m in numbers)
    ]
    sound = _preferring(
        usable & torch.isin(survey.kinds, torch.tensor(numbers, dtype=torch.long)), _agrees(survey, label), 1
    )
    sizes = {number: int((sound & (survey.kinds == number)).sum()) for number in numbers}
    families, room = [], settings.prototypes // 2
    for rank, number in enumerate(sorted(numbers, key=lambda number: -sizes[number])):
        kind, count = kinds[number], min(settings.per_kind, max(1, sizes[number] // LESIONS_PER_PROTOTYPE), room)
        if count and sizes[number] >= (COMMON if rank >= FEWEST_KINDS else 1):
            fit = [(other["border"] == kind["border"]) + (other["label"] == label) / 2 for other in kinds]
            fitting = torch.tensor([*fit, 0])[survey.spot_kinds]
            members = sound & (survey.kinds == number)
            families.append(Family(f"{CLASSES[label]} {kind['category']}", label, members, count, fitting))
            room -= count
    return families


def _representatives(survey: Survey, family: Family) -> list[Prototype]:
    """From each cluster of a family, the candidate whose most similar training films suit the name best."""
    from sklearn.cluster import KMeans  # slow to import, and not needed to score images

    places = family.members.nonzero()
    if not len(places):
        return []
    places = places[:: 1 + len(places) // MOST_CANDIDATES]
    vectors = survey.vectors[places[:, 0], places[:, 1]]
    similar = nearness(survey.spots, vectors).exp() * survey.attention[..., None]
    neighbours = similar.sum(1).topk(min(NEIGHBOURS, len(similar)), dim=0).indices
    purity = family.fitting[neighbours, similar.argmax(1).gather(0, neighbours)].float().mean(0).numpy()
    clusters = KMeans(min(family.count, len(vectors.unique(dim=0))), n_init=2, random_state=0).fit(vectors.numpy())
    merit = purity + CLARITY * vectors[:, 0].numpy() - 0.01 * clusters.transform(vectors.numpy()).min(1)
    best = [np.where(clusters.labels_ == cluster, merit, -np.inf).argmax() for cluster in np.unique(clusters.labels_)]
    rows, slots = places.T.tolist()
    return [Prototype(rows[one], slots[one], family.label, family.name, purity[one]) for one in best]
