"""BRAIxProtoPNet++ (Wang et al. 2022): a prototype branch that learns from a global one, and their ensemble."""

from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from oncobench.config.ranges import Count, NonNegative, Positive
from oncobench.mammography.base import Output
from oncobench.mammography.cells import Cells
from oncobench.mammography.distances import DistanceModel
from oncobench.mammography.settings import DistanceSettings
from oncobench.training.model import Context, Group, Phase
from oncobench.training.samples import Batch, Data, balanced


class Settings(DistanceSettings):
    """What `params` can change."""

    temperature: Positive = 128.0
    global_epochs: Count = 3
    prototype_epochs: Count = 3
    joint_epochs: Count = 54
    warm_rate: NonNegative = 1e-5
    cluster: NonNegative = 0.1
    separation: NonNegative = 0.1
    margin: NonNegative = 10.0
    distillation: NonNegative = 0.5


FROZEN = {
    "prototypes": 20,
    "depth": 32,
    "temperature": 4.0,
    "global_epochs": 1,
    "prototype_epochs": 1,
    "joint_epochs": 5,
    "warm_rate": 0.001,
    "rate": 0.001,
    "initial_gain": 0.1,
    "weight_decay": 0.01,
}
FROM_SCRATCH = {
    "prototypes": 12,
    "depth": 32,
    "temperature": 4.0,
    "batch_size": 8,
    "global_epochs": 1,
    "prototype_epochs": 1,
    "joint_epochs": 8,
    "backbone_rate": 0.003,
    "warm_rate": 0.003,
    "rate": 0.001,
    "initial_gain": 0.2,
}
TEACHER_LEAD = 0.2


class Network(DistanceModel):
    """The network, with its losses and phases."""

    settings: Settings

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self.global_head = nn.Linear(self.encoder.channels, 2, bias=False)

    def global_logits(self, cells: Cells) -> Tensor:
        logits: Tensor = self.global_head(cells.mean(cells.vectors))
        return logits

    def similarity(self, distances: Tensor) -> Tensor:
        scores: Tensor = (-distances / self.settings.temperature).exp()
        return scores

    def forward(self, batch: Batch) -> Output:
        cells = self.encoder(batch)
        found = self.match(cells)
        scores = self.similarity(found["distance"])
        return Output((scores @ self.weight.T + self.global_logits(cells)) / 2, scores, found["centre"])

    def global_loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.global_logits(self.encoder(batch)), batch["label"])

    def prototype_loss(self, batch: Batch, joint: bool = False) -> Tensor:
        cells, labels, settings = self.encoder(batch), batch["label"], self.settings
        distances = self.match(cells)["distance"]
        student = self.similarity(distances) @ self.weight.T
        cluster, separation = self.cluster_and_separation(distances, labels)
        loss: Tensor = (
            F.cross_entropy(student, labels)
            + settings.cluster * cluster
            + settings.separation * (settings.margin - separation).relu()
        )
        if joint:
            teacher = self.global_logits(cells)
            lag = (teacher.softmax(1) - student.softmax(1)).gather(1, labels[:, None])
            loss = loss + F.cross_entropy(teacher, labels) + settings.distillation * (lag + TEACHER_LEAD).relu().mean()
        return loss

    def phases(self, data: Data) -> list[Phase]:
        settings, decay, warm = self.settings, self.settings.weight_decay, self.settings.warm_rate
        phase = partial(Phase, batch_size=settings.batch_size, draw=balanced)
        project = partial(self.project, distinct=True)
        backbone = Group([self.encoder], settings.backbone_rate, decay)
        branch = [Group([self.add_on], warm, decay), Group([self.prototypes, self.weight], warm)]
        whole = [
            backbone,
            Group([self.add_on], settings.rate, decay),
            Group([self.prototypes], settings.rate),
            Group([self.weight], settings.last_layer_rate),
            Group([self.global_head], settings.last_layer_rate, decay),
        ]
        return [
            phase(
                "global",
                self.scaled(settings.global_epochs),
                [backbone, Group([self.global_head], warm, decay)],
                self.global_loss,
                selectable=False,
            ),
            phase(
                "prototypes",
                self.scaled(settings.prototype_epochs),
                branch,
                self.prototype_loss,
                after_epoch=project,
            ),
            phase(
                "joint",
                self.scaled(settings.joint_epochs),
                whole,
                partial(self.prototype_loss, joint=True),
                after_epoch=project,
            ),
        ]
