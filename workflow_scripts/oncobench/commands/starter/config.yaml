# Name the cohorts to run: the demos, those below, or cbis-ddsm, cmmd, vindr-mammo and mmist-ccrcc.
run: [demo-mammography, demo-kidney]
data: data  # cohort paths start here; paths inside a table start at that table
seeds: [8, 24, 80]

cohorts:
  my-mammograms:
    source: mammography-table
    path: mammograms.csv
    finetune: false  # a frozen backbone suits a laptop; true needs a GPU
    models: [convnext, protopnet, lexiconnet]

  my-patients:
    source: multimodal-table
    path: patients.csv
    predictors: [age, sex, stage, grade]
    scans: scans.csv
    models: [clingen, early-mean, stacked]
