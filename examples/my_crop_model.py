"""A model of your own that learns from crops: each cell says whether it shows a malignant lesion."""

from torch import nn
from torch.nn import functional as F

from oncobench.mammography.base import MammographyModel, Output, two_logits
from oncobench.mammography.crops import lesion_cells
from oncobench.training.model import Group, cosine

SETTINGS = {"image_size": [192, 96], "crop_size": 32, "epochs": 10, "rate": 0.003}


class Network(MammographyModel):
    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.head = nn.Linear(self.encoder.channels, 1)

    def forward(self, batch):
        cells = self.encoder(batch)
        logits, strongest = cells.masked(self.head(cells.vectors)[..., 0]).max(1, keepdim=True)
        return Output(two_logits(logits[:, 0]), scores=logits.sigmoid(), centres=cells.centres(strongest))

    def loss(self, batch):
        cells = self.encoder(batch)
        logits = self.head(cells.vectors)[..., 0]
        weights, normal = lesion_cells(cells, batch)
        signs = 1 - 2 * batch["box_labels"][..., None]
        lesions = (weights * F.softplus(signs * logits[:, None])).sum((1, 2))
        return (lesions + (normal * F.softplus(logits)).amax(1)).mean()

    def phases(self, data):
        epochs = self.scaled(self.settings["epochs"])
        return [self.crop_phase(epochs, [Group([self], self.settings["rate"], factor=cosine(epochs))], self.loss)]
