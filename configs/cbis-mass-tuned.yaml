# The six published models on the CBIS-DDSM masses, with backbones that learn, beside lexiconnet. Needs a GPU.
run: cbis-mass-tuned
cohorts:
  cbis-mass-tuned:
    source: mammography-table
    path: cbis-mass/cohort.csv
    pixel_aspect: 1.68  # these copies were squashed into squares
    image_size: [768, 384]  # the copies are 800 pixels high
    models:
      - protopnet
      - braixprotopnet
      - pipnet
      - efficientnet
      - convnext
      - gmic
      - {name: lexiconnet, params: {image_size: [832, 416], views: breast}}
