# Every config key with its type and default. docs/config.md explains them.
type: object
properties:
  run: {type: array, items: {type: string}, minItems: 1, uniqueItems: true, default: [demo-mammography, demo-kidney]}
  data: {type: string, default: data}
  results: {type: string, pattern: "^[^{}]+$", default: results}
  seeds: {type: array, items: {type: integer, minimum: 0, maximum: 2147483647}, minItems: 1, uniqueItems: true, default: [8, 24, 80]}
  device: {type: string, enum: [auto, cpu, cuda], default: auto}
  resamples: {type: integer, minimum: 100, maximum: 100000, default: 2000}
  specificity: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1, default: 0.9}
  published_figures: {type: string, default: ""}
  cohorts:
    type: object
    default: {}
    additionalProperties:
      type: object
      properties:
        like: {type: string}
        source: {type: string, enum: [cbis-ddsm, cmmd, vindr-mammo, mmist-ccrcc, mammography-table, multimodal-table]}
        path: {type: string}
        protocol: {type: string, enum: [strict, published], default: strict}
        folds: {type: integer, minimum: 1, maximum: 20, default: 1}
        split_seed: {type: integer, minimum: 0, maximum: 2147483647, default: 8}
        test_share: {type: number, exclusiveMinimum: 0, maximum: 0.9, default: 0.2}
        validation_share: {type: number, exclusiveMinimum: 0, maximum: 0.5, default: 0.1}
        accept: {type: array, items: {type: string}, default: []}
        shards: {type: integer, minimum: 1, maximum: 256}
        params: {type: object, default: {}}
        models:
          type: array
          minItems: 1
          items:
            type: [string, object]
            required: [name]
            properties:
              name: {type: string}
              model: {type: string}
              params: {type: object}
              file: {type: string}
              conda: {type: string}
              predictions: {type: string}
              patches: {type: string}
              trained_on: {type: string}
        phantoms:
          type: object
          properties:
            patients: {type: integer, minimum: 10, maximum: 100000, default: 200}
            seed: {type: integer, minimum: 0, default: 1}
        download:
          type: object
          default: {}
          properties:
            patients: {type: integer, minimum: 0, default: 0}
            mirror: {type: string, default: ""}
        image_size: {type: array, items: {type: integer, minimum: 32, maximum: 4096}, minItems: 2, maxItems: 2, default: [1536, 768]}
        finetune: {type: boolean, default: true}
        faithfulness_images: {type: integer, minimum: 0}
        predictors: {type: array, items: {type: string}, default: []}
        scans: {type: string, default: ""}
        horizon_days: {type: number, exclusiveMinimum: 0, default: 365}
        raw_scans: {type: boolean, default: false}
        normal_tissue: {type: boolean, default: true}
        selection: {type: string, enum: [mil, mean, given]}
        extraction:
          type: object
          default: {}
          properties:
            volume_encoder: {type: string, default: medicalnet}
            volume_size: {type: array, items: {type: integer, minimum: 8, maximum: 1024}, minItems: 3, maxItems: 3, default: [56, 448, 448]}
            slide_encoder: {type: string, default: resnet50-truncated}
            tile_microns: {type: number, exclusiveMinimum: 0, default: 128}
            tile_pixels: {type: integer, minimum: 16, maximum: 1024, default: 256}
            max_tiles: {type: integer, minimum: 0, default: 0}
  weights: {type: object, additionalProperties: {type: string}, default: {}}
