# McLernon et al. 2023: Cox models trained on the Rotterdam patients, and validated on GBSG's.
run: [rotterdam, gbsg]
seeds: [8]  # nothing here is drawn at random
cohorts:
  rotterdam:
    source: multimodal-table
    path: breast-survival/rotterdam.csv
    predictors: [size_20_50, size_over_50, nodes_capped, nodes_spline, grade_3, pgr_capped, pgr_spline]
    horizon_days: 1826.25
    censor_at_days: 1826.25
    decision_thresholds: [0.23]
    test_share: 0
    validation_share: 0
    params: {penalty: 0}
    models:
      - {name: basic, model: cox, params: {columns: [size_20_50, size_over_50, nodes_capped, nodes_spline, grade_3]}}
      - {name: with-pgr, model: cox}
  gbsg:
    source: multimodal-table
    path: breast-survival/gbsg.csv
    subgroups: [age, nodes_category]
    models:
      - {name: basic, trained_on: rotterdam}
      - {name: with-pgr, trained_on: rotterdam}
