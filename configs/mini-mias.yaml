# The six published models on a laptop. `data` must hold mini-mias/cohort.csv, a mammography-table.
run: mini-mias
cohorts:
  mini-mias:
    source: mammography-table
    path: mini-mias/cohort.csv
    finetune: false
    folds: 5
    models: [protopnet, braixprotopnet, pipnet, efficientnet, convnext, gmic]
    image_size: [1024, 512]  # the films are 1,024 pixels high
