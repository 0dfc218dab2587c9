# Each stage is a class in one of the library's `jobs.py`, which gives its rule's name, files, settings and needs.
for stage in stages:

    rule:
        name:
            stage.name
        input:
            stage.inputs,
        output:
            **{name: flagged(stage, output) for name, output in stage.outputs.items()},
        log:
            stage.log,
        wildcard_constraints:
            job=stage.constraint,
        priority: priorities[stage.name]
        localrule: stage.stage.local
        conda:
            stage.environment
        threads: stage.need("threads")
        resources:
            mem_mb=stage.memory,
            runtime=stage.minutes,
            gpu=stage.need("gpu"),
        params:
            job=stage.job,
            software=stage.software,
        script:
            "../workflow_scripts/run_job.py"

    # The directive `benchmark:`, which has no conditional form. A local job may run in a process that Snakemake
    # does not see, so only its log says what it used.
    if workflow.remote_exec:
        made = workflow.get_rule(stage.name)
        made.benchmark_modifier = made.log_modifier
        made.benchmark = stage.benchmark
