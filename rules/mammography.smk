rule preprocess_images:
    input:
        samples=plan.in_dataset("samples.csv"),
        parts=plan.in_dataset("parts.csv"),
    output:
        inspected=STORE / "shard{shard}/inspected.csv",
        placed=STORE / "shard{shard}/parts.csv",
    log:
        LOGS / "preprocess_images/{store}/shard{shard}.log",
    wildcard_constraints:
        store=plan.stores_of(MAMMOGRAPHY),
    conda:
        "../envs/images.yaml"
    threads: 1
    resources:
        mem_mb=growing(3000),
        runtime=240,
    params:
        shard=lambda w: int(w.shard),
        shards=plan.key("shards"),
        size=plan.key("image_size"),
        code=plan.code("preprocess_images"),
    script:
        "../workflow_scripts/preprocess_images.py"


rule draw_contact_sheet:
    input:
        manifest=COHORT / "manifest.csv",
        inspected=plan.in_store("inspected.csv"),
        parts=plan.in_store("parts.csv"),
    output:
        sheet=report(
            COHORT / "contact_sheet.png",
            caption="../captions/contact_sheet.rst",
            category="Audit",
            labels={"cohort": "{cohort}", "file": "contact sheet"},
        ),
        lesions=COHORT / "lesions.csv",
    log:
        LOGS / "draw_contact_sheet/{cohort}.log",
    wildcard_constraints:
        cohort=plan.cohorts_of(MAMMOGRAPHY),
    conda:
        "../envs/images.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        code=plan.code("draw_contact_sheet"),
    script:
        "../workflow_scripts/draw_contact_sheet.py"


rule fetch_weights:
    """Local, because compute nodes are often offline."""
    output:
        weights=RESULTS / "weights/{backbone}.safetensors",
    log:
        LOGS / "fetch_weights/{backbone}.log",
    localrule: True
    conda:
        "../envs/torch.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        name=lambda w: w.backbone,
    script:
        "../workflow_scripts/fetch_weights.py"


rule extract_maps:
    input:
        inspected=STORE / "inspected.csv",
        weights=lambda w: plan.weights_file(w.backbone),
    output:
        maps=STORE / "maps-{backbone}/shard{shard}/maps.json",
    log:
        LOGS / "extract_maps/{store}/{backbone}/shard{shard}.log",
    conda:
        "../envs/torch.yaml"
    threads: 1
    resources:
        mem_mb=growing(4000),
        runtime=480,
        gpu=needs.encoder_gpu,
    params:
        backbone=lambda w: w.backbone.removesuffix("-random"),
        shard=lambda w: int(w.shard),
        device=settings["device"],
        code=plan.code("extract_maps"),
    script:
        "../workflow_scripts/extract_maps.py"


rule train_mammography:
    input:
        blinded=COHORT / "blinded.csv",
        inspected=plan.in_store("inspected.csv"),
        weights=plan.weights,
        maps=plan.maps,
    output:
        receipt=RUN / "model/finished.json",
        history=RUN / "history.csv",
    log:
        LOGS / "train_mammography/{cohort}/{model}/seed{seed}.log",
    wildcard_constraints:
        model=plan.models_where(MAMMOGRAPHY, lambda entry: entry.trains),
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
        device=settings["device"],
        code=plan.model_code("train_mammography"),
    script:
        "../workflow_scripts/train_mammography.py"


rule pilot_mammography:
    input:
        blinded=COHORT / "blinded.csv",
        inspected=plan.in_store("inspected.csv"),
        weights=plan.weights,
        maps=plan.maps,
    output:
        estimate=RESULTS / "pilot/{cohort}/{model}.csv",
    log:
        LOGS / "pilot_mammography/{cohort}/{model}.log",
    wildcard_constraints:
        model=plan.models_where(MAMMOGRAPHY, lambda entry: entry.trains),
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
        code=plan.model_code("pilot_mammography"),
    script:
        "../workflow_scripts/pilot_mammography.py"


rule predict_mammography:
    input:
        plan.overlap_check,
        receipt=plan.receipt,
        blinded=COHORT / "blinded.csv",
        manifest=COHORT / "manifest.csv",
        inspected=plan.in_store("inspected.csv"),
        maps=plan.maps,
    output:
        predictions=RUN / "predictions.csv",
        validation=RUN / "validation.csv",
    log:
        LOGS / "predict_mammography/{cohort}/{model}/seed{seed}.log",
    wildcard_constraints:
        model=plan.models_where(MAMMOGRAPHY, lambda entry: not entry.predictions),
    conda:
        plan.environment(TORCH)
    threads: needs.threads
    resources:
        mem_mb=growing(needs.memory),
        runtime=240,
        gpu=needs.gpu,
    params:
        file=lambda w: plan.trainer(w)[1].file,
        borrowed=lambda w: bool(plan.entry(w).trained_on),
        device=settings["device"],
        code=plan.model_code("predict_mammography"),
    script:
        "../workflow_scripts/predict_mammography.py"


rule explain_mammography:
    input:
        receipt=plan.receipt,
        blinded=COHORT / "blinded.csv",
        manifest=COHORT / "manifest.csv",
        inspected=plan.in_store("inspected.csv"),
        maps=plan.maps,
    output:
        evidence=RUN / "evidence.npz",
        faithfulness=RUN / "faithfulness.csv",
    log:
        LOGS / "explain_mammography/{cohort}/{model}/seed{seed}.log",
    wildcard_constraints:
        model=plan.models_where(MAMMOGRAPHY, lambda entry: entry.trains),
    conda:
        plan.environment(TORCH)
    threads: needs.threads
    resources:
        mem_mb=growing(needs.memory),
        runtime=480,
        gpu=needs.gpu,
    params:
        file=lambda w: plan.entry(w).file,
        seed=lambda w: int(w.seed),
        images=plan.key("faithfulness_images"),
        device=settings["device"],
        code=plan.model_code("explain_mammography"),
    script:
        "../workflow_scripts/explain_mammography.py"
