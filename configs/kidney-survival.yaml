# Overall survival of MMIST-ccRCC's TCGA patients: over five folds, and with each hospital left out in turn.
run: [mmist-ccrcc-survival, sites-left-out]
cohorts:
  sites-left-out:
    like: mmist-ccrcc-survival
    split_by: site
