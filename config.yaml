# Override only what differs, here, in a file given with --configfile, or with --config.
# docs/config.md lists every key.
run: [demo-mammography, demo-kidney]
data: data
results: results
seeds: [8, 24, 80]
device: auto
