# The demo with both example models. `file` is relative to the folder that the workflow runs in.
results: results/examples
seeds: [8]
cohorts:
  demo-mammography:
    models:
      - {name: attention, file: examples/my_mammography_model.py}
  demo-kidney:
    models:
      - {name: linear, file: examples/my_kidney_model.py, params: {rate: 0.01}}
