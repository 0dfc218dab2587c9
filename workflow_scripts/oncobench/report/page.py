"""`report.html`: one offline page, without patient IDs or input paths."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from oncobench.report.jobs import WriteReport
from oncobench.storage.files import Json, read_json, write_json, write_text
from oncobench.storage.provenance import code_version, package_versions

ASSETS = Path(__file__).with_name("assets")


def write_report(job: WriteReport) -> None:
    """Render the cohorts' sections, and record what made them."""
    sections, code = list(map(read_json, job.sections)), code_version()
    cohorts = {section["cohort"]["name"]: section["inputs"] for section in sections}
    write_json({"code": code, "packages": package_versions(), "config": job.config, "cohorts": cohorts}, job.provenance)
    write_text(render(sections), job.page)


def render(sections: list[Json]) -> str:
    """The page of some cohorts."""
    templates = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(sections=sections, code=code_version())
