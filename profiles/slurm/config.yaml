executor: slurm
jobs: 64
local-cores: 2
latency-wait: 60
keep-going: true

# A job that meets its time limit is submitted again, and training resumes from its last epoch.
retries: 10
set-resources:
  train_mammography:
    runtime: 1440  # minutes; at most your partition's limit

slurm-status-command: squeue  # works without accounting
slurm-init-seconds-before-status-checks: 6

# Your site's names go here, or under set-resources for the GPU rules alone:
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
