from oncobench.errors import InputError
from oncobench.settings.code import module_file
from oncobench.settings.config import load_config
from oncobench.settings.plan import Plan, one_of
from oncobench.settings.registry import KIDNEY, MAMMOGRAPHY
from oncobench.settings.resources import Needs, growing

try:
    settings = load_config(config)
except InputError as error:
    print(f"Error: {error}", file=sys.stderr, flush=True)
    os._exit(1)  # Snakemake would wrap any exception in a traceback

plan = Plan(settings, SCRIPTS)
needs = Needs(plan)

TORCH = Path(workflow.basedir, "envs", "torch.yaml")
RESULTS = Path(plan.results)
LOGS = RESULTS / "logs"
STORE = RESULTS / "stores/{store}"
COHORT = RESULTS / "{cohort}"
RUN = RESULTS / "{cohort}/{model}/seed{seed}"


report: "../captions/workflow.rst"


wildcard_constraints:
    cohort=one_of(settings.cohorts),
    lender=one_of(settings.cohorts),
    dataset=one_of(plan.datasets),
    store=one_of(plan.stores),
    extraction=one_of(plan.extractions),
    seed=r"\d+",
    shard=r"\d+",


onstart:
    # Snakemake's submission limiter leaves a repeating timer behind for each finished job. After a
    # hundred jobs they take a quarter of a core, and a local run has no submissions to limit.
    if workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None
