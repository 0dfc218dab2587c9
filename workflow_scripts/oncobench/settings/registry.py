"""Every source and model by name. Modules are named, not imported: planning needs no torch."""

from typing import Any

MAMMOGRAPHY, KIDNEY = "mammography", "kidney"

SOURCES = {
    "cbis-ddsm": (MAMMOGRAPHY, "oncobench.cohorts.sources.cbis_ddsm"),
    "cmmd": (MAMMOGRAPHY, "oncobench.cohorts.sources.cmmd"),
    "vindr-mammo": (MAMMOGRAPHY, "oncobench.cohorts.sources.vindr_mammo"),
    "mammography-table": (MAMMOGRAPHY, "oncobench.cohorts.sources.mammography_table"),
    "mmist-ccrcc": (KIDNEY, "oncobench.cohorts.sources.mmist_ccrcc"),
    "multimodal-table": (KIDNEY, "oncobench.cohorts.sources.multimodal_table"),
}

_CONCAT = {"fusion": "concat", "optimiser": "sgd"}
_PLAIN_COLUMNS = [
    *("ajcc_path_tumor_stage", "grade", "age_diag", "ajcc_path_tumor_pt=11", "ajcc_path_nodes_pn=2"),
    "ajcc_clin_metastasis_cm=2|ajcc_path_metastasis_pm=2",
]

# name: (file under STUDY/models, settings that differ from that file's)
MODELS: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    MAMMOGRAPHY: {
        "protopnet": ("protopnet", {}),
        "braixprotopnet": ("braixprotopnet", {}),
        "pipnet": ("pipnet", {}),
        "efficientnet": (
            "classifier",
            {"backbone": "efficientnet_b0.ra_in1k", "rate": 1e-3, "dropout": 0.2, "layer_norm": False},
        ),
        "convnext": ("classifier", {}),
        "gmic": ("gmic", {}),
        "lexiconnet": ("lexiconnet", {}),
    },
    KIDNEY: {
        "unimodal": ("unimodal", {}),
        "ct": ("unimodal", {"modality": "ct", "cosine": True, "oversampling": 0}),
        "mri": ("unimodal", {"modality": "mri", "optimiser": "sgd", "cosine": True, "oversampling": 0}),
        "wsi": ("unimodal", {"modality": "wsi", "optimiser": "sgd", "rate": 1e-4}),
        "clingen": ("unimodal", {"modality": "clingen"}),
        "late-weighted": ("late_weighted", {}),
        "late-learned": ("late_learned", {}),
        "early-mean": ("early", {}),
        "early-concat": ("early", _CONCAT),
        "early-mean-recon": ("early", {"fill": "reconstruction"}),
        "early-concat-recon": ("early", {**_CONCAT, "fill": "reconstruction"}),
        "early-mean-meanfill": ("early", {"fill": "mean"}),
        "early-mean-zerofill": ("early", {"fill": "zero"}),
        "stacked": ("stacked", {}),
        "logistic": ("logistic", {}),
        "stage-alone": ("logistic", {"columns": ["ajcc_path_tumor_stage"]}),
        "plain-baseline": ("logistic", {"columns": _PLAIN_COLUMNS, "modality": "wsi"}),
    },
}
DEFAULT_MODELS = {MAMMOGRAPHY: list(MODELS[MAMMOGRAPHY]), KIDNEY: ["early-mean", "stacked"]}

# Settings that every model of a study has, unless its file gives other values.
COMMON_SETTINGS: dict[str, dict[str, Any]] = {
    MAMMOGRAPHY: {
        "schedule": 1.0,
        "backbone": "convnext_tiny.fb_in1k",
        "pretrained": True,
        "augmentation": "affine",
        "precision": "auto",
        "checkpointing": "auto",
    },
    KIDNEY: {
        "schedule": 1.0,
        "epochs": 60,
        "batch_size": 14,
        "optimiser": "adamw",
        "rate": 1e-3,
        "cosine": False,
        "oversampling": 6,
        "fill": "none",
    },
}
CHOICES = {
    "augmentation": ["affine", "views", "flip", "none"],
    "precision": ["auto", "float32", "bfloat16"],
    "checkpointing": ["auto", "always", "never"],
    "optimiser": ["adam", "adamw", "sgd"],
    "fill": ["none", "zero", "mean", "reconstruction"],
    "fusion": ["mean", "concat"],
}
