# The built-in cohorts. A user's entry of the same name overrides only the keys it gives.
demo-mammography:
  source: mammography-table
  phantoms: {patients: 200}
  test_share: 0.25
  image_size: [192, 96]
  shards: 2
  params: {backbone: tiny}
  models: [convnext, protopnet]
demo-mammography-all:
  like: demo-mammography
  models: [protopnet, braixprotopnet, pipnet, efficientnet, convnext, gmic, cropnet, lexiconnet]
demo-kidney:
  source: multimodal-table
  phantoms: {patients: 400}
  test_share: 0.3
  shards: 1
  predictors: [age, sex, stage, grade, mutation]
  scans: scans.csv
  extraction: {volume_encoder: tiny, volume_size: [8, 32, 32], slide_encoder: tiny, tile_microns: 32, tile_pixels: 32}
  params: {schedule: 0.1}
  models:
    - clingen
    - {name: wsi, params: {optimiser: adamw, rate: 0.001}}  # the published rate needs the full schedule
    - early-mean
demo-survival:
  like: demo-kidney
  task: survival
  horizon_days: 1826.25
  subgroups: [sex]
  models: [cox, stacked, early-mean, {name: stage, column: stage}]

cbis-ddsm: {source: cbis-ddsm, path: cbis-ddsm}
cbis-ddsm-published: {like: cbis-ddsm, protocol: published}
cbis-ddsm-mass: {source: cbis-ddsm-mass, path: cbis-ddsm}
cmmd: {source: cmmd, path: cmmd}
cmmd-published: {like: cmmd, protocol: published}
vindr-mammo: {source: vindr-mammo, path: vindr-mammo, shards: 32}
mmist-ccrcc:
  source: mmist-ccrcc
  path: mmist-ccrcc
  params: &risk_factors
    risk_factors:  # the plain baseline's: stage, grade, age, T4, node-positive, metastasis
      [ajcc_path_tumor_stage, grade, age_diag, ajcc_path_tumor_pt=11, ajcc_path_nodes_pn=2,
       ajcc_clin_metastasis_cm=2|ajcc_path_metastasis_pm=2]
  models:
    [ct, mri, wsi, clingen, late-weighted, late-learned, early-mean, early-concat, early-mean-recon,
     early-concat-recon, early-mean-meanfill, early-mean-zerofill, stacked, stage-alone, plain-baseline]
mmist-ccrcc-published: {like: mmist-ccrcc, protocol: published}
mmist-ccrcc-survival:
  source: mmist-ccrcc-survival
  path: mmist-ccrcc
  follow_up: follow-up
  horizon_days: 1826.25
  folds: 5
  params: *risk_factors
  models: [cox, stacked, stage-alone]
