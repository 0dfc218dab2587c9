# `stacked` against its yardsticks, on all 600 patients with a recorded stage.
run: mmist-ccrcc-folds
cohorts:
  mmist-ccrcc-folds:
    like: mmist-ccrcc
    folds: 5
    selection: mean  # these models read each patient's mean vector
    models: [stacked, plain-baseline, stage-alone]
