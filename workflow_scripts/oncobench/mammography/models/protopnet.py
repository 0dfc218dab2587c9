"""ProtoPNet (Chen et al. 2019): class logits are weighted similarities to training patches."""

from functools import partial

from torch import Tensor
from torch.nn import functional as F

from oncobench.config.ranges import Count, NonNegative, OneOrMore, Positive
from oncobench.mammography.base import Output
from oncobench.mammography.distances import DistanceModel
from oncobench.mammography.settings import DistanceSettings
from oncobench.training.model import Group, Phase
from oncobench.training.samples import Batch, Data, balanced


class Settings(DistanceSettings):
    """What `params` can change."""

    epsilon: Positive = 1e-4
    distinct: bool = False
    warm_epochs: Count = 5
    epochs_per_round: OneOrMore = 11
    rounds: OneOrMore = 5
    last_layer_epochs: OneOrMore = 20
    cluster: NonNegative = 0.8
    separation: NonNegative = 0.08
    l1: NonNegative = 1e-4


FROZEN = {
    "prototypes": 20,
    "depth": 32,
    "distinct": True,
    "warm_epochs": 0,
    "epochs_per_round": 7,
    "rounds": 1,
    "last_layer_epochs": 5,
    "rate": 0.001,
    "cluster": 0.1,
    "separation": 0.1,
    "initial_gain": 0.1,
    "epsilon": 0.05,
    "weight_decay": 0.01,
}
FROM_SCRATCH = {
    "prototypes": 12,
    "depth": 32,
    "distinct": True,
    "batch_size": 8,
    "warm_epochs": 0,
    "epochs_per_round": 8,
    "rounds": 1,
    "last_layer_epochs": 5,
    "backbone_rate": 0.003,
    "rate": 0.001,
    "cluster": 0.1,
    "separation": 0.1,
    "initial_gain": 0.2,
    "epsilon": 0.05,
}


class Network(DistanceModel):
    """The network, with its losses and phases."""

    settings: Settings

    def distances(self, batch: Batch) -> Batch:
        found = batch if "distance" in batch else self.match(self.encoder(batch))
        return {"distance": found["distance"], "centre": found["centre"]}

    def forward(self, batch: Batch) -> Output:
        found = self.distances(batch)
        scores = ((found["distance"] + 1) / (found["distance"] + self.settings.epsilon)).log()
        return Output(scores @ self.weight.T, scores, found["centre"])

    def loss(self, batch: Batch) -> Tensor:
        found, settings = self.distances(batch), self.settings
        cluster, separation = self.cluster_and_separation(found["distance"], batch["label"])
        against = self.weight.gather(0, 1 - self.classes[None]).abs().sum()
        penalties = settings.cluster * cluster - settings.separation * separation + settings.l1 * against
        total: Tensor = F.cross_entropy(self.forward(found).logits, batch["label"]) + penalties
        return total

    def phases(self, data: Data) -> list[Phase]:
        """Rounds of training, projection and last-layer epochs. Only projected states can be selected."""
        settings, decay = self.settings, self.settings.weight_decay
        phase = partial(Phase, loss=self.loss, batch_size=settings.batch_size, draw=balanced)
        head = [Group([self.add_on], settings.rate, decay), Group([self.prototypes], settings.rate)]
        whole = [Group([self.encoder], settings.backbone_rate, decay), *head]
        per_round = self.scaled(settings.epochs_per_round)
        warm = min(self.scaled(settings.warm_epochs), per_round)
        last_layer = phase(
            "last layer",
            max(1, self.scaled(settings.last_layer_epochs)),
            [Group([self.weight], settings.last_layer_rate)],
            before=partial(self.project, distinct=settings.distinct),
            precompute=self.distances,
        )
        phases = [phase("warm-up", warm, head, selectable=False)]
        for done in [warm] + [0] * (settings.rounds - 1):
            phases += [phase("joint", per_round - done, whole, selectable=False), last_layer]
        return phases
