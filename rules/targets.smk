rule download:
    input:
        plan.downloads(),


rule pilot:
    input:
        RESULTS / "pilot.csv",


rule manifest:
    input:
        plan.target("manifest"),


rule preprocess:
    input:
        plan.target("preprocess"),


rule split:
    input:
        plan.target("split"),


rule audit:
    input:
        plan.target("audit"),


rule features:
    input:
        plan.target("features"),


rule train:
    input:
        plan.target("train"),


rule predict:
    input:
        plan.target("predict"),


rule explain:
    input:
        plan.target("explain"),


rule metrics:
    input:
        plan.target("metrics"),
