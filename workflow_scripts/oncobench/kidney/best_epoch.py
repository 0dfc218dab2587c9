"""The authors' selection rule, for comparison with their table. It is optimistic, and chooses no stored model."""

import numpy as np
import pandas as pd

from oncobench.kidney.jobs import ScoreTestEpochs
from oncobench.storage.tables import read_csv, write_csv, write_model_scores
from oncobench.training.jobs import model_folder


def score_test_epochs(job: ScoreTestEpochs) -> None:
    """List the test probabilities after each epoch, and the best balanced accuracy among them."""
    epochs = [pd.DataFrame(columns=["sample_id"])]
    for fold, rows in read_csv(job.blinded).query("split == 'test'").groupby("fold"):
        if (stored := model_folder(job.trained) / f"fold{fold}-test-by-epoch.npy").exists():
            table = pd.DataFrame(np.load(stored).T, rows.sample_id)
            epochs.append(table.rename(columns=lambda epoch: f"epoch{epoch + 1}").reset_index())
    by_epoch = pd.concat(epochs)
    write_csv(by_epoch, job.by_epoch)
    write_model_scores({"bacc_best_test_epoch": best_test_epoch(by_epoch, read_csv(job.predictions))}, job.model_scores)


def best_test_epoch(by_epoch: pd.DataFrame, run: pd.DataFrame) -> float:
    """Balanced accuracy at the epoch that suits the test set best."""
    epochs = by_epoch.set_index("sample_id").reindex(run.sample_id).dropna(axis=1)
    flagged, ill = epochs >= 0.5, run.label.to_numpy() == 1
    return float(((flagged[ill].mean() + 1 - flagged[~ill].mean()) / 2).max())
