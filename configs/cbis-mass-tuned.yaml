# The six published models on the CBIS-DDSM masses, with backbones that learn, beside lexiconnet. Needs a GPU.
run: cbis-mass-tuned
cohorts:
  cbis-mass-tuned:
    source: mammography-table
    path: cbis-mass/cohort.csv
    pixel_aspect: 1.68  # these copies were squashed into squares
    image_size: [768, 384]  # the copies are 800 pixels high
    faithfulness_images: 20
    models:
      - {name: protopnet, params: &shortened {schedule: 0.4}}
      - {name: braixprotopnet, params: *shortened}
      - {name: pipnet, params: *shortened}
      - {name: efficientnet, params: *shortened}
      - {name: convnext, params: *shortened}
      - {name: gmic, params: *shortened}
      - {name: lexiconnet, params: {image_size: [832, 416], views: breast}}
