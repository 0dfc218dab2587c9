"""A model of your own for multimodal cohorts: the sum of one linear score per modality."""

from torch import nn

from oncobench.kidney.base import MultimodalModel

SETTINGS = {"epochs": 40, "rate": 0.003}


class Network(MultimodalModel):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.scores = nn.ModuleList(nn.Linear(width, 1) for width in self.widths.values())

    def forward(self, batch):
        return sum(score(self.vector(batch, name))[:, 0] for name, score in zip(self.widths, self.scores, strict=True))
