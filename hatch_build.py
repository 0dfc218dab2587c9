"""Put the rules' scripts into the wheel, without a second copy of the library beside them."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ScriptsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if version == "editable":
            return
        workflow = [Path(self.root, name) for name in ("Snakefile", "rules", "envs", "captions", "profiles")]
        for path in [*workflow, *Path(self.root, "workflow_scripts").glob("*.py")]:
            build_data["force_include"][str(path)] = f"oncobench/bundled/{path.relative_to(self.root)}"
