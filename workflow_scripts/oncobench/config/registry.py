"""Every study, task, source and model by name. Code is named as MODULE:OBJECT, and imported only when needed."""

from dataclasses import dataclass, field

STUDIES = {
    "mammography": "oncobench.mammography.study:MammographyStudy",
    "kidney": "oncobench.kidney.study:KidneyStudy",
}
TASKS = {
    "binary": "oncobench.tasks.binary:Binary",
    "survival": "oncobench.tasks.survival:Survival",
}


@dataclass(frozen=True)
class Source:
    """A kind of dataset. `read` takes its path and the cohort's `options`, and returns an `Index`."""

    study: str
    read: str
    options: tuple[str, ...] = ()
    task: str = "binary"  # unless "task" is among its options; "" leaves it to the table's columns
    identify: str = ""  # for a user's table, a function that gives each row's sample
    download: str = ""
    phantoms: str = ""


_SOURCES, _DOWNLOADS = "oncobench.cohorts.sources", "oncobench.cohorts.download.datasets"
SOURCES = {
    "cbis-ddsm": Source("mammography", f"{_SOURCES}.cbis_ddsm:read", download=f"{_DOWNLOADS}:fetch_cbis_ddsm"),
    "cbis-ddsm-mass": Source(
        "mammography", f"{_SOURCES}.cbis_ddsm:read_masses", download=f"{_DOWNLOADS}:fetch_cbis_ddsm"
    ),
    "cmmd": Source("mammography", f"{_SOURCES}.cmmd:read", download=f"{_DOWNLOADS}:fetch_cmmd"),
    "vindr-mammo": Source("mammography", f"{_SOURCES}.vindr_mammo:read", download=f"{_DOWNLOADS}:require_vindr_mammo"),
    "mammography-table": Source(
        "mammography",
        f"{_SOURCES}.mammography_table:read",
        phantoms="oncobench.cohorts.phantoms.mammograms:write_mammograms",
        identify=f"{_SOURCES}.mammography_table:sample_ids",
    ),
    "mmist-ccrcc": Source(
        "kidney", f"{_SOURCES}.mmist_ccrcc:read", ("raw_scans",), download=f"{_DOWNLOADS}:fetch_mmist_ccrcc"
    ),
    "mmist-ccrcc-survival": Source(
        "kidney",
        f"{_SOURCES}.mmist_ccrcc:read_survival",
        ("raw_scans", "follow_up", "horizon_days", "censor_at_days"),
        "survival",
        download=f"{_DOWNLOADS}:fetch_mmist_survival",
    ),
    "multimodal-table": Source(
        "kidney",
        f"{_SOURCES}.multimodal_table:read",
        ("predictors", "scans", "task", "horizon_days", "censor_at_days"),
        "",
        identify=f"{_SOURCES}.multimodal_table:sample_ids",
        phantoms="oncobench.cohorts.phantoms.kidneys:write_kidneys",
    ),
}


@dataclass(frozen=True)
class BuiltIn:
    """A model: the module that holds its `Network`, and the settings that differ from that module's."""

    module: str
    preset: dict[str, object] = field(default_factory=dict)
    tasks: tuple[str, ...] = ("binary", "survival")  # none means any


_MAMMOGRAPHY, _KIDNEY = "oncobench.mammography.models", "oncobench.kidney.models"
_CONCAT = {"fusion": "concat", "optimiser": "sgd"}
_PLAIN_COLUMNS = [
    *("ajcc_path_tumor_stage", "grade", "age_diag", "ajcc_path_tumor_pt=11", "ajcc_path_nodes_pn=2"),
    "ajcc_clin_metastasis_cm=2|ajcc_path_metastasis_pm=2",
]


def _unimodal(**preset: object) -> BuiltIn:
    return BuiltIn(f"{_KIDNEY}.unimodal", preset, tasks=())


def _early(**preset: object) -> BuiltIn:
    return BuiltIn(f"{_KIDNEY}.early", preset, tasks=())


MODELS = {
    "mammography": {
        "protopnet": BuiltIn(f"{_MAMMOGRAPHY}.protopnet"),
        "braixprotopnet": BuiltIn(f"{_MAMMOGRAPHY}.braixprotopnet"),
        "pipnet": BuiltIn(f"{_MAMMOGRAPHY}.pipnet"),
        "efficientnet": BuiltIn(
            f"{_MAMMOGRAPHY}.classifier",
            {"backbone": "efficientnet_b0.ra_in1k", "rate": 1e-3, "dropout": 0.2, "layer_norm": False},
        ),
        "convnext": BuiltIn(f"{_MAMMOGRAPHY}.classifier"),
        "gmic": BuiltIn(f"{_MAMMOGRAPHY}.gmic"),
        "cropnet": BuiltIn(f"{_MAMMOGRAPHY}.cropnet"),
        "lexiconnet": BuiltIn(f"{_MAMMOGRAPHY}.lexiconnet"),
    },
    "kidney": {
        "unimodal": _unimodal(),
        "ct": _unimodal(modality="ct", cosine=True, oversampling=0),
        "mri": _unimodal(modality="mri", optimiser="sgd", cosine=True, oversampling=0),
        "wsi": _unimodal(modality="wsi", optimiser="sgd", rate=1e-4),
        "clingen": _unimodal(modality="clingen"),
        "late-weighted": BuiltIn(f"{_KIDNEY}.late_weighted"),
        "late-learned": BuiltIn(f"{_KIDNEY}.late_learned"),
        "early-mean": _early(),
        "early-concat": _early(**_CONCAT),
        "early-mean-recon": _early(fill="reconstruction"),
        "early-concat-recon": _early(**_CONCAT, fill="reconstruction"),
        "early-mean-meanfill": _early(fill="mean"),
        "early-mean-zerofill": _early(fill="zero"),
        "stacked": BuiltIn(f"{_KIDNEY}.stacked"),
        "attention-mil": BuiltIn(f"{_KIDNEY}.attention_mil", tasks=()),
        "cox": BuiltIn(f"{_KIDNEY}.cox", tasks=("survival",)),
        "logistic": BuiltIn(f"{_KIDNEY}.logistic"),
        "stage-alone": BuiltIn(f"{_KIDNEY}.logistic", {"columns": ["ajcc_path_tumor_stage"]}),
        "plain-baseline": BuiltIn(f"{_KIDNEY}.logistic", {"columns": _PLAIN_COLUMNS, "modality": "wsi"}),
    },
}
