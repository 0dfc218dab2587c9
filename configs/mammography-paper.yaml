# Pathak et al. 2024: six models on three datasets with three seeds, 54 trainings. Needs GPUs.
run: [cbis-ddsm-published, cmmd-published, vindr-mammo]
cohorts:
  cbis-ddsm-published:
    models: &published [protopnet, braixprotopnet, pipnet, efficientnet, convnext, gmic]
  cmmd-published:
    models: *published
  vindr-mammo:
    protocol: published
    models: *published
