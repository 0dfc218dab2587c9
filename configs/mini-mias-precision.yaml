# Three quick models on real films, for `python -m benchmarks.precision`. `data` must hold mini-mias/cohort.csv.
run: mini-mias-precision
seeds: 8
cohorts:
  mini-mias-precision:
    source: mammography-table
    path: mini-mias/cohort.csv
    finetune: false
    image_size: [512, 256]
    models: [convnext, protopnet, pipnet]
