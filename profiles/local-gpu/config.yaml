# Each job locks a GPU of its own. Set `gpu` to the number of cards, or pass `--resources gpu=N`.
cores: all
resources:
  gpu: 1
keep-going: true
