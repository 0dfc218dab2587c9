# Snakemake applies this to every run of the workflow.
rerun-incomplete: true  # outputs are atomic, and a killed training resumes
scheduler: greedy
