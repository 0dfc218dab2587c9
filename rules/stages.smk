# Each stage is a class in one of the library's `jobs.py`, which gives its rule's name, files, settings and needs.
for stage in rules_of(plan.jobs, workflow):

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
        localrule: stage.stage.local
        conda:
            stage.environment
        threads: stage.need("threads")
        resources:
            mem_mb=stage.memory,
            runtime=stage.need("minutes"),
            gpu=stage.need("gpu"),
        params:
            job=stage.job,
            software=stage.software,
        script:
            "../workflow_scripts/run_job.py"
