executor: slurm
jobs: 64
local-cores: 2
latency-wait: 60
keep-going: true

# A job that meets its time limit is submitted again with more, and training resumes from its last epoch.
retries: 10

slurm-status-command: squeue  # works without accounting
# The plugin waits up to 180 seconds between checks, and squeue forgets a finished job after the site's MinJobAge.
# It turns to sacct only if MinJobAge is below three times this value, so a smaller one could miss jobs.
slurm-init-seconds-before-status-checks: 60

# Compute nodes may lack the home folder, where Snakemake keeps a cache. $HOME would be the login node's.
precommand: test -w ~/.cache || export XDG_CACHE_HOME="$PWD/.snakemake/cache"

# Your site's names go here, or under set-resources for the GPU rules alone:
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
