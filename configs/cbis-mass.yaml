# All eight mammography models on the CBIS-DDSM masses, without a GPU, and the two that learn from crops on mini-MIAS.
# `data` must hold both cohorts as tables; docs/datasets.md says how to use a CBIS-DDSM download instead.
run: [cbis-mass, mini-mias-external]
cohorts:
  cbis-mass:
    source: mammography-table
    path: cbis-mass/cohort.csv
    pixel_aspect: 1.68  # these copies were squashed into squares
    finetune: false
    params: {views: breast}
  mini-mias-external:
    source: mammography-table
    path: mini-mias/cohort.csv
    accept: [patient_id]  # both cohorts number their patients from 1
    models:
      - {name: cropnet, trained_on: cbis-mass}
      - {name: lexiconnet, trained_on: cbis-mass}
