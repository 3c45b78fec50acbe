"""The job file: its sections are commands, and their keys are the commands' options."""

import glob
import os
import re
import tomllib
from dataclasses import dataclass, field, fields
from datetime import date, time
from pathlib import Path
from string import Template
from typing import Any, TypeVar

from duckbayes.common.errors import DuckbayesError, UsageError, suggest_name
from duckbayes.common.paths import expand_path
from duckbayes.common.redaction import redact_passwords
from duckbayes.config.commands import CONFIGS, GROUPS, build_config
from duckbayes.config.declare import OptionValue, build_options, reject_unknown_options, validate_option
from duckbayes.config.engine import EngineOptions, is_spark_run
from duckbayes.config.jobs import (
    DatasetOption,
    DateRetention,
    InputOptions,
    JobOptions,
    ModelOption,
    RecordTime,
    VersionRetention,
)
from duckbayes.config.storage import DEFAULT_FILE_NAME, DatabaseOptions
from duckbayes.io.urls import is_url

Config = TypeVar("Config")

STEPS: dict[str, tuple[type[Any], ...]] = {
    "load": (DatasetOption, InputOptions, DateRetention, RecordTime),
    "train": (DatasetOption, VersionRetention),
    "score": (ModelOption, InputOptions, DateRetention),
    "export": (ModelOption,),
    "report": (ModelOption,),
}
"""Each section, in the order they run, with the option groups that it has besides its command's."""


@dataclass
class Job:
    """A validated job file, with `run_date` and the environment filled in."""

    path: Path
    run_date: date
    explicit_name: str | None = None
    database_options: dict[str, Any] = field(default_factory=dict)
    steps: dict[str, dict[str, Any]] = field(default_factory=dict)
    overrides: dict[str, Any] = field(default_factory=dict)  # The database options that the caller gave.
    secrets: set[str] = field(default_factory=set, repr=False)  # Environment values that stand for a password.

    @property
    def name(self) -> str:
        """The value of nb_job in the job's scores."""
        return self.explicit_name or self.path.stem

    @property
    def trained_model(self) -> str | None:
        """The name of the model of [train], if the job has that step."""
        options = self.steps.get("train", {})
        return options.get("name") or options.get("dataset")

    def is_spark_step(self, step: str) -> bool:
        """Return whether Spark runs `step`."""
        return is_spark_run(None, build_options(EngineOptions, self.steps[step]))

    def build_config(self, config_type: type[Config], **overrides: OptionValue) -> Config:
        """Return the config of the step whose command takes a `config_type`, with `overrides` applied."""
        [step] = (name for name in STEPS if CONFIGS[name] is config_type)
        names = {declared.name for group in GROUPS[step] for declared in fields(group)}
        return build_config(
            config_type, {key: self.steps[step][key] for key in names & self.steps[step].keys()} | overrides
        )

    def resolve_database_options(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """Return the options of the job's database, with `overrides`. By default it is in the job's directory."""
        defaults = {} if os.environ.get("DUCKBAYES_DB") else {"db": self.resolve_path(DEFAULT_FILE_NAME)}
        return defaults | self.database_options | overrides

    def resolve_path(self, text: str) -> str:
        """Return the path or pattern `text` relative to the job file. A URL is returned unchanged."""
        if is_url(text):
            return text
        path = self.path.parent / expand_path(text)
        if not path.exists() and re.search(r"[*?\[]", text):
            return str(Path(glob.escape(str(self.path.parent))) / expand_path(text))
        return str(path)

    def redact_secrets(self, text: str) -> str:
        """Return `text` without passwords."""
        for secret in self.secrets:
            text = text.replace(f":{secret}@", ":***@").replace(f"={secret}", "=***")
        return redact_passwords(text)

    def format_plan(self) -> str:
        """Return every key that applies to a run, by section."""
        lines = [f"Job {self.name} ({self.path}), night {self.run_date}"]
        for section, options in {"database": self.database_options, **self.steps}.items():
            lines.append(f"{section}:")
            for key, value in options.items():
                items = value if isinstance(value, tuple) else (value,)
                lines.append(f"  {key} = {', '.join(self.redact_secrets(str(item)) for item in items)}")
        return "\n".join(lines)


def read_job(path: str | os.PathLike[str], run_date: date) -> Job:
    """Return the job in the file `path`. Raises UsageError if any step would be refused for its options."""
    job = Job(expand_path(path).resolve(), run_date)
    content = _parse_toml(job.path)
    top_options = {key: value for key, value in content.items() if key not in STEPS}
    if sections := [key for key, value in top_options.items() if isinstance(value, dict | list)]:
        raise UsageError(
            f"[{sections[0]}] is not a section of a job.{suggest_name(sections[0], STEPS)} They are: "
            f"{', '.join(STEPS)}."
        )
    job.database_options = _parse_section(job, top_options, (DatabaseOptions, JobOptions), f"the top of {path}")
    job.explicit_name = job.database_options.pop("name", None)
    for step, job_groups in STEPS.items():
        if step in content:
            job.steps[step] = _parse_section(job, content[step], (*GROUPS[step], *job_groups), f"[{step}] in {path}")
    if not job.steps:
        raise UsageError(f"{path} has no step. Add one of the sections {', '.join(STEPS)}.")
    _fill_default_names(job)
    _check_retention(job)
    _check_outputs(job)
    return job


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise DuckbayesError(f"Cannot read the job file {path}: {error.strerror}. Check its path.") from None
    except UnicodeDecodeError:
        raise UsageError(
            f"{path} is not in the UTF-8 encoding, which TOML requires. Save it as UTF-8, not as ANSI or UTF-16."
        ) from None
    except tomllib.TOMLDecodeError as error:
        line_number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(line_number[1]) - 1] if line_number else text
        raise UsageError(f"{path} is not valid TOML: {error}. {_suggest_syntax(line)}") from None


def _suggest_syntax(line: str) -> str:
    """Return a hint for a `line` that is not TOML. It never quotes the line, which may hold a password."""
    if "\0" in line:
        return "Save it as UTF-8, not as UTF-16."
    if re.search("[“”„‘’«»]", line):
        return "Replace the typographic quotes with plain ones, as in label = 'churn'."
    if re.search("[\u00a0\u200b\u3000\ufeff]", line):
        return "The line has a no-break or invisible space. Type it again with plain spaces."
    if "\\" in line:
        return r"In double quotes, a backslash is an escape. Put a Windows path in single quotes, as in 'C:\data'."
    if re.search(r"=\s*(True|False|TRUE|FALSE|yes|no)\b", line):
        return "Write true or false, in lower case."
    return "Write each key once, as key = value, with text in quotes, as in label = 'churn'."


def _parse_section(job: Job, section: object, groups: tuple[type[Any], ...], location: str) -> dict[str, Any]:
    """Return the validated and expanded options of `section`. Errors name `location`."""
    if not isinstance(section, dict):
        raise UsageError(f"{location} must be one section of keys, headed by its name in single brackets.")
    raw_options = {key.replace("-", "_"): value for key, value in section.items()}
    reject_unknown_options(raw_options, groups, location)
    if date_keys := [key for key, value in raw_options.items() if isinstance(value, date | time)]:
        raise UsageError(f"In {location}: {date_keys[0]} is a bare date or time. Put it in quotes.")
    declarations = {declared.name: declared for group in groups for declared in fields(group)}
    is_path = {key: declarations[key].metadata["path"] for key in raw_options}
    try:
        options = {
            key: _expand_value(job, validate_option(declarations[key], value), is_path[key])
            for key, value in raw_options.items()
        }
        for group in groups:
            build_options(group, options)
    except UsageError as error:
        raise UsageError(f"In {location}: {job.redact_secrets(str(error))}") from None
    return {
        key: job.resolve_path(value) if is_path[key] and isinstance(value, str) else value
        for key, value in options.items()
    }


def _expand_value(job: Job, value: Any, is_path: bool) -> Any:
    """Return `value` with `{date}` filled in and, if it `is_path`, environment variables."""
    if isinstance(value, tuple):
        return tuple(_expand_value(job, item, is_path) for item in value)
    if not isinstance(value, str):
        return value
    value = re.sub(r"(?<!\$)\{date(?::([^}]+))?\}", lambda match: job.run_date.strftime(match[1] or "%Y-%m-%d"), value)
    if not is_path:
        return value
    if re.search(r"[\b\t\n\f\r]", value):  # "incoming\new.csv" is valid TOML, and holds a line break.
        raise UsageError(r"a path has a backslash in double quotes. Put it in single quotes, as in 'data\new.csv'.")
    for name in Template(value).get_identifiers():
        is_password = name not in redact_passwords(value)
        if not os.environ.get(name):
            if is_password and f"${{{name}}}" not in value:  # The name may be the rest of a literal password.
                raise UsageError("a password holds a $ that names no environment variable. Set it, or write $ as $$.")
            raise UsageError(f"the environment variable {name} is not set. Set it (cron sets few), or write $ as $$.")
        if is_password:
            job.secrets.add(os.environ[name])
    return Template(value).safe_substitute(os.environ)


def _fill_default_names(job: Job) -> None:
    """Give each step the dataset or model of the step before it, and raise if a required key is still absent."""
    if (train := job.steps.get("train")) is not None:
        train.setdefault("dataset", job.steps.get("load", {}).get("dataset"))
    for step, options in job.steps.items():
        required = ["dataset"] if DatasetOption in STEPS[step] else ["model"]
        required += ["sources"] if InputOptions in STEPS[step] else []
        if ModelOption in STEPS[step]:
            options.setdefault("model", job.trained_model)
            required += [] if "into" in options else ["output"]
        for key in required:
            if not options.get(key):
                alternative = " or into" if (step, key) == ("score", "output") else ""
                raise UsageError(f"[{step}] in {job.path} has no {key}{alternative}. Add it, as in {key} = '...'.")


def _check_retention(job: Job) -> None:
    load = job.steps.get("load", {})
    if "time" in load and "keep_days" not in load:
        raise UsageError(f"[load] in {job.path} has time, which dates records for keep_days. Add keep_days.")


def _check_outputs(job: Job) -> None:
    """Raise if an output file is also the job file, a source or another step's output."""
    roles = {job.path: "the job file"}
    for step, options in job.steps.items():
        paths = map(job.resolve_path, options.get("sources", ()))
        roles |= {Path(path).resolve(): f"a source of [{step}]" for path in paths if not is_url(path)}
    for step, options in job.steps.items():
        if (output := options.get("output")) and not is_url(output):
            if role := roles.get(Path(output).resolve()):
                raise UsageError(f"The output of [{step}] in {job.path} is also {role}. Choose another.")
            roles[Path(output).resolve()] = f"the output of [{step}]"
