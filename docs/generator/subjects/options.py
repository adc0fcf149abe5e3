"""What is set outside the tables of `stillair.toml`: Airflow's options, parameters and variables."""

import re
from typing import Any

import yaml

from docs.generator.markdown import code, paragraphs, prose, table
from docs.generator.pages import ROOT
from docs.generator.source import description
from stillair.folders import options

# These are read in too many places to be described at one. A test holds the list to the code.
VARIABLES = {
    "STILLAIR_ENV": "The project's environment, for a command that is given no `--env` or `--stack`.",
    "STILLAIR_STACK": "The stack, for such a command and for `send_event`. It comes before `STILLAIR_ENV`. "
    "In a task, it is the task's own stack.",
    "STILLAIR_BUCKET": "In a task, the stack's bucket. Tasks can write files for one another under "
    "`scratch/` there, which are kept for 30 days.",
    "STILLAIR_AIRFLOW_USERNAME": "The user as whom `cutover` signs in to Airflow.",
    "STILLAIR_AIRFLOW_PASSWORD": "That user's password.",
    "STILLAIR_AIRFLOW_TOKEN": "A bearer token with which `cutover` signs in instead.",
    "STILLAIR_AIRFLOW_SESSION": "The value of Airflow 2's `session` cookie, for the same purpose.",
    "STILLAIR_ROLE_ARN": "In GitHub's settings for Actions, the role with which the workflow publishes.",
    "STILLAIR_REGION": "In the same place, that role's region.",
}


def _honoured(name: str) -> tuple[str, str, str]:
    usual, in_2 = options.usual_values(3)[name], options.usual_values(2)[name]
    default = "" if usual is None else code(usual)
    default += f"; {code(in_2)} with `written_for = 2`" if in_2 != usual else ""
    return _spellings(name), default, prose(description(options.DagOptions, name.partition(".")[2]))


def _spellings(name: str) -> str:
    return " or ".join(map(code, [name, *(old for old, new in options.OLD_NAMES.items() if new == name)]))


def airflow_options() -> str:
    unhonoured = [
        (_spellings(name), outcome, prose(advice))
        for outcome, each in (("An error", options.REFUSED), ("A warning", options.WITHOUT_EFFECT))
        for name, (_, advice) in each.items()
    ]
    unhonoured.append((code(options.DELTA_INTERVALS), "A warning", "Airflow does not act on it either."))
    return paragraphs(
        "### Honoured",
        table(("Option", "Default", "Meaning"), map(_honoured, sorted(options.usual_values(3)))),
        "`core.dagbag_import_timeout` is honoured too, within "
        "[the limit](limits.md#dags-and-their-files) for loading a file.",
        "### Not honoured",
        "Airflow's default value is always accepted. Any other is an error if results would differ.",
        table(("Option", "Gives", "Here"), unhonoured),
    )


def template_parameters() -> dict[str, dict[str, Any]]:
    """The rest of the template has CloudFormation's own tags, which plain YAML cannot read."""
    found = re.search(r"(?ms)^Parameters:\n(.*?)^\S", (ROOT / "template.yaml").read_text(encoding="utf-8"))
    parameters: dict[str, dict[str, Any]] = yaml.safe_load(found[1] if found else "")
    return parameters


def _parameter(name: str, about: dict[str, Any]) -> tuple[str, str, str]:
    rule = about.get("ConstraintDescription") or f"is one of {', '.join(map(str, about['AllowedValues']))}"
    return code(name), code(about["Default"]), prose(f"{about['Description']} It {rule}.")


BLOCKS = {
    "airflow-options": airflow_options,
    "parameters": lambda: table(
        ("Parameter", "Default", "Meaning"), (_parameter(*each) for each in template_parameters().items())
    ),
    "variables": lambda: table(
        ("Variable", "Meaning"), ((code(name), prose(text)) for name, text in VARIABLES.items())
    ),
}
