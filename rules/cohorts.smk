rule download_dataset:
    output:
        receipt=RESULTS / "stores/{dataset}/downloaded.json",
    log:
        LOGS / "download_dataset/{dataset}.log",
    localrule: True
    conda:
        "../envs/images.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=2880,
    params:
        source=plan.key("source"),
        path=lambda w: plan.cohort(w).path,
        options=lambda w: plan.cohort(w)["download"] | plan.cohort(w).pick("raw_scans"),
        code=plan.code("download_dataset"),
    script:
        "../workflow_scripts/download_dataset.py"


rule write_phantoms:
    output:
        table=RESULTS / "phantoms/{phantoms}/cohort.csv",
    log:
        LOGS / "write_phantoms/{phantoms}.log",
    wildcard_constraints:
        phantoms=one_of(plan.phantoms),
    conda:
        "../envs/images.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        study=lambda w: plan.phantoms[w.phantoms].study,
        patients=lambda w: plan.phantoms[w.phantoms]["phantoms"]["patients"],
        seed=lambda w: plan.phantoms[w.phantoms]["phantoms"]["seed"],
        code=plan.code("write_phantoms"),
    script:
        "../workflow_scripts/write_phantoms.py"


rule index_dataset:
    input:
        plan.generated,
    output:
        samples=RESULTS / "stores/{dataset}/samples.csv",
        parts=RESULTS / "stores/{dataset}/parts.csv",
    log:
        LOGS / "index_dataset/{dataset}.log",
    conda:
        "../envs/images.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=120,
    params:
        module=plan.source_module,
        path=lambda w: plan.cohort(w).path,
        options=lambda w: plan.cohort(w).source_options,
        token=lambda w: plan.token(w.dataset),
        code=plan.source_code,
    script:
        "../workflow_scripts/index_dataset.py"


rule write_manifest:
    input:
        samples=plan.in_dataset("samples.csv"),
        parts=plan.in_dataset("parts.csv"),
    output:
        manifest=COHORT / "manifest.csv",
    log:
        LOGS / "write_manifest/{cohort}.log",
    localrule: True
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        protocol=plan.key("protocol"),
        code=plan.code("write_manifest"),
    script:
        "../workflow_scripts/write_manifest.py"


rule gather_shards:
    input:
        inspected_shards=plan.in_shards("inspected.csv"),
        part_shards=plan.in_shards("parts.csv"),
    output:
        inspected=STORE / "inspected.csv",
        parts=STORE / "parts.csv",
    log:
        LOGS / "gather_shards/{store}.log",
    localrule: True
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        code=plan.code("gather_shards"),
    script:
        "../workflow_scripts/gather_shards.py"


rule split_patients:
    input:
        manifest=COHORT / "manifest.csv",
        inspected=plan.in_store("inspected.csv"),
    output:
        splits=COHORT / "splits.csv",
    log:
        LOGS / "split_patients/{cohort}.log",
    localrule: True
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        rules=lambda w: plan.cohort(w).pick("protocol", "folds", "split_seed", "test_share", "validation_share"),
        code=plan.code("split_patients"),
    script:
        "../workflow_scripts/split_patients.py"


rule audit_cohort:
    input:
        manifest=COHORT / "manifest.csv",
        inspected=plan.in_store("inspected.csv"),
        parts=plan.in_store("parts.csv"),
        splits=COHORT / "splits.csv",
    output:
        audit=report(
            COHORT / "audit.csv",
            caption="../captions/audit.rst",
            category="Audit",
            labels={"cohort": "{cohort}", "file": "findings"},
        ),
    log:
        LOGS / "audit_cohort/{cohort}.log",
    localrule: True
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        protocol=plan.key("protocol"),
        accept=plan.key("accept"),
        code=plan.code("audit_cohort"),
    script:
        "../workflow_scripts/audit_cohort.py"


rule approve_cohort:
    input:
        manifest=COHORT / "manifest.csv",
        splits=COHORT / "splits.csv",
        audit=COHORT / "audit.csv",
    output:
        blinded=COHORT / "blinded.csv",
    log:
        LOGS / "approve_cohort/{cohort}.log",
    localrule: True
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        path=lambda w: plan.cohort(w).path,
        code=plan.code("approve_cohort"),
    script:
        "../workflow_scripts/approve_cohort.py"


rule check_overlap:
    input:
        blinded=[COHORT / "blinded.csv", RESULTS / "{lender}/blinded.csv"],
        inspected=lambda w: [plan.store_file(settings.cohorts[name], "inspected.csv") for name in (w.cohort, w.lender)],
    output:
        checked=COHORT / "disjoint-from-{lender}.json",
    log:
        LOGS / "check_overlap/{cohort}/{lender}.log",
    localrule: True
    conda:
        "../envs/tables.yaml"
    threads: 1
    resources:
        mem_mb=growing(2000),
        runtime=30,
    params:
        code=plan.code("check_overlap"),
    script:
        "../workflow_scripts/check_overlap.py"
