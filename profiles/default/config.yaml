# Snakemake applies this to every run of the workflow.
rerun-triggers: [mtime]  # the stages' keys decide what is fresh, not Snakemake's records of code and params
rerun-incomplete: true  # outputs are atomic, and a killed training resumes
scheduler: greedy
