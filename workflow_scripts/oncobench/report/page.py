"""`report.html`: one offline page, without patient IDs or input paths."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from oncobench.report.jobs import WriteReport
from oncobench.storage.files import read_json, write_json, write_text
from oncobench.storage.provenance import code_version, package_versions

ASSETS = Path(__file__).with_name("assets")


def write_report(job: WriteReport) -> None:
    """Render the cohorts' sections, and record what made them."""
    sections, code = list(map(read_json, job.sections)), code_version()
    cohorts = {section["cohort"]["name"]: section["inputs"] for section in sections}
    write_json({"code": code, "packages": package_versions(), "config": job.config, "cohorts": cohorts}, job.provenance)
    templates = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_text(templates.get_template("report.html").render(sections=sections, code=code), job.page)
