import json

from oncobench.commands.ending import follow
from oncobench.config.loading import load_config
from oncobench.errors import InputError
from oncobench.plan import Plan
from oncobench.workflow.job import STEPS
from oncobench.workflow.rules import FORCED, forced_by, rules_of
from oncobench.workflow.scheduling import prepare_scheduler, priorities_of

try:
    plan = Plan(load_config(config))
except InputError as error:
    sys.exit(f"Error: {error}")

os.environ.setdefault(FORCED, "")
ending = follow(plan, workflow)
stages, priorities = rules_of(plan.jobs, plan.config, workflow), priorities_of(plan.jobs)


envvars:
    FORCED,


report: "../captions/workflow.rst"


onstart:
    os.environ[FORCED] = json.dumps(forced_by(workflow.dag_settings))
    prepare_scheduler(workflow, stages)


onsuccess:
    logger.info(ending.success(), extra={"ending": True})


onerror:
    if failure := ending.failure():
        logger.error(failure, extra={"ending": True})


def flagged(stage, output):
    """Files stay in place until their job replaces them, so that a job with the same key has nothing to do."""
    path = f"{stage.results}/{output.pattern.rstrip('/')}"
    path = directory(path) if output.is_folder else update(path)
    if not (shown := output.shown):
        return path
    labels = {"file": shown.label} | ({"name": "{job}"} if "{job}" in path else {})
    caption = f"../captions/{shown.caption}.rst"
    return report(path, caption, shown.category, labels=labels, patterns=[shown.files] if shown.files else [])
