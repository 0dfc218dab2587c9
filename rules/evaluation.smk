rule score_explanations:
    input:
        evidence=RUN / "evidence.npz",
        faithfulness=RUN / "faithfulness.csv",
        manifest=COHORT / "manifest.csv",
        inspected=plan.in_store("inspected.csv"),
        parts=plan.in_store("parts.csv"),
    output:
        patches=RUN / "patches.csv",
        image_scores=RUN / "image_scores.csv",
        model_scores=RUN / "model_scores.csv",
        prototypes=RUN / "prototypes.csv",
    log:
        LOGS / "score_explanations/{cohort}/{model}/seed{seed}.log",
    wildcard_constraints:
        model=plan.models_where(MAMMOGRAPHY, lambda entry: entry.trains),
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=30,
    params:
        protocol=plan.key("protocol"),
        seed=lambda w: int(w.seed),
        code=plan.code("score_explanations"),
    script:
        "../workflow_scripts/score_explanations.py"


rule import_predictions:
    input:
        table=lambda w: plan.entry(w).predictions.replace("{seed}", w.seed),
        manifest=COHORT / "manifest.csv",
        splits=COHORT / "splits.csv",
    output:
        predictions=RUN / "predictions.csv",
        validation=RUN / "validation.csv",
    log:
        LOGS / "import_predictions/{cohort}/{model}/seed{seed}.log",
    wildcard_constraints:
        model=plan.models_where("", lambda entry: entry.predictions),
    localrule: True
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        code=plan.code("import_predictions"),
    script:
        "../workflow_scripts/import_predictions.py"


rule import_patches:
    input:
        table=lambda w: plan.entry(w).patches.replace("{seed}", w.seed),
        predictions=RUN / "predictions.csv",
        inspected=plan.in_store("inspected.csv"),
        parts=plan.in_store("parts.csv"),
    output:
        patches=RUN / "patches.csv",
        image_scores=RUN / "image_scores.csv",
        model_scores=RUN / "model_scores.csv",
    log:
        LOGS / "import_patches/{cohort}/{model}/seed{seed}.log",
    wildcard_constraints:
        model=plan.models_where(MAMMOGRAPHY, lambda entry: entry.patches),
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        seed=lambda w: int(w.seed),
        code=plan.code("import_patches"),
    script:
        "../workflow_scripts/import_patches.py"


rule compute_metrics:
    input:
        manifest=COHORT / "manifest.csv",
        splits=COHORT / "splits.csv",
        parts=plan.in_store("parts.csv"),
        predictions=lambda w: plan.run_files(plan.cohort(w), "predictions.csv"),
        extras=plan.extras,
    output:
        metrics=COHORT / "metrics.csv",
        summary=COHORT / "summary.csv",
        comparisons=COHORT / "comparisons.csv",
    log:
        LOGS / "compute_metrics/{cohort}.log",
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=120,
    params:
        protocol=plan.key("protocol"),
        resamples=settings["resamples"],
        specificity=settings["specificity"],
        code=plan.code("compute_metrics"),
    script:
        "../workflow_scripts/compute_metrics.py"


rule gather_tables:
    input:
        tables=lambda w: plan.pilots() if w.table == "pilot" else plan.each_cohort(f"{w.table}.csv"),
    output:
        gathered=report(
            RESULTS / "{table}.csv", caption="../captions/tables.rst", category="Results", labels={"file": "{table}"}
        ),
    log:
        LOGS / "gather_tables/{table}.log",
    wildcard_constraints:
        table="metrics|summary|comparisons|pilot",
    localrule: True
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        code=plan.code("gather_tables"),
    script:
        "../workflow_scripts/gather_tables.py"


rule write_report:
    input:
        plan.report_inputs(),
        assets=plan.report_assets(),
    output:
        page=report(
            RESULTS / "report.html", caption="../captions/report.rst", category="Results", labels={"file": "report"}
        ),
        figures=report(
            directory(RESULTS / "figures"),
            patterns=["{figure}.pdf"],
            caption="../captions/figure.rst",
            category="Figures",
            labels={"figure": "{figure}"},
        ),
        tables=directory(RESULTS / "tables"),
        provenance=RESULTS / "provenance.json",
    log:
        LOGS / "write_report.log",
    conda:
        "../envs/tables.yaml"
    threads: 2
    resources:
        mem_mb=growing(4000),
        runtime=60,
    params:
        cohorts=plan.report_cohorts(),
        config=settings.keys,
        code=plan.code("write_report"),
    script:
        "../workflow_scripts/write_report.py"
