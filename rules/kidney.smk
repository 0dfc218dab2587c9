rule inspect_scans:
    input:
        parts=plan.in_dataset("parts.csv"),
    output:
        inspected=STORE / "shard{shard}/inspected.csv",
        placed=STORE / "shard{shard}/parts.csv",
    log:
        LOGS / "inspect_scans/{store}/shard{shard}.log",
    wildcard_constraints:
        store=plan.stores_of(KIDNEY),
    conda:
        "../envs/images.yaml"
    threads: 1
    resources:
        mem_mb=growing(8000),
        runtime=480,
    params:
        shard=lambda w: int(w.shard),
        shards=plan.key("shards"),
        code=plan.code("inspect_scans"),
    script:
        "../workflow_scripts/inspect_scans.py"


rule draw_scan_sheet:
    input:
        manifest=COHORT / "manifest.csv",
        inspected=plan.in_store("inspected.csv"),
    output:
        sheet=report(
            COHORT / "contact_sheet.png",
            caption="../captions/contact_sheet.rst",
            category="Audit",
            labels={"cohort": "{cohort}", "file": "contact sheet"},
        ),
    log:
        LOGS / "draw_scan_sheet/{cohort}.log",
    wildcard_constraints:
        cohort=plan.cohorts_of(KIDNEY),
    conda:
        "../envs/images.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        code=plan.code("draw_scan_sheet"),
    script:
        "../workflow_scripts/draw_scan_sheet.py"


rule prepare_encoders:
    """Local, because compute nodes are often offline."""
    input:
        inspected=STORE / "inspected.csv",
        given_files=list(settings["weights"].values()),
    output:
        encoders=STORE / "vectors-{extraction}/encoders.json",
    log:
        LOGS / "prepare_encoders/{store}/{extraction}.log",
    localrule: True
    conda:
        "../envs/torch.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        extraction=lambda w: plan.extractions[w.extraction],
        given=settings["weights"],
        folder=lambda w, output: str(Path(output.encoders).parents[4] / "weights"),
        code=plan.code("prepare_encoders"),
    script:
        "../workflow_scripts/prepare_encoders.py"


rule extract_vectors:
    input:
        inspected=STORE / "inspected.csv",
        encoders=STORE / "vectors-{extraction}/encoders.json",
    output:
        scans=STORE / "vectors-{extraction}/shard{shard}.csv",
        vectors=STORE / "vectors-{extraction}/shard{shard}.npy",
    log:
        LOGS / "extract_vectors/{store}/{extraction}/shard{shard}.log",
    conda:
        "../envs/torch.yaml"
    threads: needs.encoder_threads
    resources:
        mem_mb=growing(8000),
        runtime=1440,
        gpu=needs.encoder_gpu,
    params:
        shard=lambda w: int(w.shard),
        extraction=lambda w: plan.extractions[w.extraction],
        device=settings["device"],
        code=plan.code("extract_vectors"),
    script:
        "../workflow_scripts/extract_vectors.py"


rule select_scans:
    input:
        blinded=COHORT / "blinded.csv",
        scans=plan.vectors,
        encoders=plan.encoders,
    output:
        receipt=COHORT / "selection/seed{seed}/model/finished.json",
        selected=COHORT / "selection/seed{seed}/selected.csv",
    log:
        LOGS / "select_scans/{cohort}/seed{seed}.log",
    wildcard_constraints:
        cohort=plan.cohorts_of(KIDNEY),
    conda:
        "../envs/torch.yaml"
    threads: 1
    resources:
        mem_mb=growing(3000),
        runtime=240,
        gpu=needs.gpu,
    params:
        settings=plan.selection_settings,
        seed=lambda w: int(w.seed),
        device=settings["device"],
        code=plan.code("select_scans", module_file("oncobench.kidney.selection")),
    script:
        "../workflow_scripts/select_scans.py"


rule train_reconstruction:
    input:
        blinded=COHORT / "blinded.csv",
        scans=plan.vectors,
        stages=[COHORT / "selection/seed{seed}/model/finished.json"],
    output:
        receipt=COHORT / "reconstruction/seed{seed}/model/finished.json",
    log:
        LOGS / "train_reconstruction/{cohort}/seed{seed}.log",
    wildcard_constraints:
        cohort=plan.cohorts_of(KIDNEY),
    conda:
        "../envs/torch.yaml"
    threads: 1
    resources:
        mem_mb=growing(3000),
        runtime=240,
        gpu=needs.gpu,
    params:
        spec=plan.reconstruction_spec,
        seed=lambda w: int(w.seed),
        watch_test=False,
        device=settings["device"],
        code=plan.code("train_kidney", module_file("oncobench.kidney.reconstruction")),
    script:
        "../workflow_scripts/train_kidney.py"


rule judge_reconstruction:
    input:
        blinded=COHORT / "blinded.csv",
        scans=plan.vectors,
        stages=[
            COHORT / "selection/seed{seed}/model/finished.json",
            COHORT / "reconstruction/seed{seed}/model/finished.json",
        ],
    output:
        errors=COHORT / "reconstruction/seed{seed}/errors.csv",
    log:
        LOGS / "judge_reconstruction/{cohort}/seed{seed}.log",
    wildcard_constraints:
        cohort=plan.cohorts_of(KIDNEY),
    conda:
        "../envs/torch.yaml"
    threads: 1
    resources:
        mem_mb=growing(3000),
        runtime=30,
    params:
        code=plan.code("judge_reconstruction"),
    script:
        "../workflow_scripts/judge_reconstruction.py"


rule train_kidney:
    input:
        blinded=COHORT / "blinded.csv",
        scans=plan.vectors,
        stages=plan.stages,
    output:
        receipt=RUN / "model/finished.json",
        history=RUN / "history.csv",
    log:
        LOGS / "train_kidney/{cohort}/{model}/seed{seed}.log",
    wildcard_constraints:
        model=plan.models_where(KIDNEY, lambda entry: entry.trains),
    conda:
        plan.environment(TORCH)
    threads: needs.threads
    resources:
        mem_mb=growing(needs.memory),
        runtime=needs.minutes,
        gpu=needs.gpu,
    params:
        spec=lambda w: plan.entry(w).spec,
        seed=lambda w: int(w.seed),
        watch_test=lambda w: plan.cohort(w)["protocol"] == "published",
        device=settings["device"],
        code=plan.model_code("train_kidney"),
    script:
        "../workflow_scripts/train_kidney.py"


rule pilot_kidney:
    input:
        blinded=COHORT / "blinded.csv",
        scans=plan.vectors,
        stages=plan.pilot_stages,
    output:
        estimate=RESULTS / "pilot/{cohort}/{model}.csv",
    log:
        LOGS / "pilot_kidney/{cohort}/{model}.log",
    wildcard_constraints:
        model=plan.models_where(KIDNEY, lambda entry: entry.trains),
    conda:
        plan.environment(TORCH)
    threads: needs.threads
    resources:
        mem_mb=growing(needs.memory),
        runtime=60,
        gpu=needs.gpu,
    params:
        spec=lambda w: plan.entry(w).spec,
        seed=settings["seeds"][0],
        seeds=len(settings["seeds"]),
        device=settings["device"],
        watch_test=False,
        code=plan.model_code("pilot_kidney"),
    script:
        "../workflow_scripts/pilot_kidney.py"


rule predict_kidney:
    input:
        plan.overlap_check,
        receipt=plan.receipt,
        blinded=COHORT / "blinded.csv",
        manifest=COHORT / "manifest.csv",
        scans=plan.vectors,
    output:
        predictions=RUN / "predictions.csv",
        validation=RUN / "validation.csv",
        by_epoch=RUN / "test_by_epoch.csv",
    log:
        LOGS / "predict_kidney/{cohort}/{model}/seed{seed}.log",
    wildcard_constraints:
        model=plan.models_where(KIDNEY, lambda entry: not entry.predictions),
    conda:
        plan.environment(TORCH)
    threads: needs.threads
    resources:
        mem_mb=growing(needs.memory),
        runtime=30,
        gpu=needs.gpu,
    params:
        file=lambda w: plan.trainer(w)[1].file,
        borrowed=lambda w: bool(plan.entry(w).trained_on),
        device=settings["device"],
        code=plan.model_code("predict_kidney"),
    script:
        "../workflow_scripts/predict_kidney.py"
