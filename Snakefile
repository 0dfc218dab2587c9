import os
import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.0")

# A checkout keeps the library beside the scripts, and prefers it to an installed copy.
SCRIPTS = Path(workflow.basedir, "workflow_scripts")
if (SCRIPTS / "oncobench").is_dir():
    sys.path.insert(0, str(SCRIPTS))
    os.environ.update(PYTHONPATH=os.pathsep.join(filter(None, [str(SCRIPTS), os.getenv("PYTHONPATH")])))

if Path("config.yaml").exists():

    configfile: "config.yaml"


include: "rules/common.smk"
include: "rules/stages.smk"
include: "rules/targets.smk"


rule report:
    default_target: True
    input:
        plan.target("report"),
