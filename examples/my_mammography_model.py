"""A model of your own for mammograms: attention over the backbone's cells."""

from torch import nn
from torch.nn import functional as F

from oncobench.mammography.base import MammographyModel, Output
from oncobench.training.model import Group, Phase
from oncobench.training.samples import balanced

SETTINGS = {"epochs": 10, "rate": 0.003}


class Network(MammographyModel):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.attention = nn.Linear(self.encoder.channels, 1)
        self.head = nn.Linear(self.encoder.channels, 2)

    def forward(self, batch):
        cells = self.encoder(batch)
        attention = cells.masked(self.attention(cells.vectors)[..., 0]).softmax(1)
        logits = self.head((attention[..., None] * cells.vectors).sum(1))
        peaks = cells.peaks(attention, 5)
        return Output(logits, scores=attention.gather(1, peaks), centres=cells.centres(peaks))

    def loss(self, batch):
        return F.cross_entropy(self(batch).logits, batch["label"])

    def phases(self, data):
        groups = [Group([self], self.settings["rate"])]
        return [Phase("train", self.scaled(self.settings["epochs"]), groups, self.loss, batch_size=16, draw=balanced)]
