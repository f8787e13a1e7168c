"""Rewriting the settings on a spark-submit command line. This module does not import PySpark."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

import javaproperties

from groupcheck.config.masking import secrets_in

_SWITCHES = ("--verbose", "-v", "--supervise", "--load-spark-defaults")  # every other option takes a value
_DRIVER_OPTIONS = "spark.driver.extraJavaOptions"


def with_conf(words: list[str], conf: Mapping[str, str]) -> list[str]:
    """Add Spark settings, which replace any that the command has."""
    given, (program, *others) = _split(words)
    return [program, *(word for item in (given | dict(conf)).items() for word in ("--conf", "=".join(item))), *others]


def with_conf_in(folder: Path, words: list[str], is_driver_here: bool) -> list[str]:
    """Move every --conf to a file in a private folder, since all users can read a command line.

    Like --conf, that file overrides spark-defaults.conf and --properties-file.
    """
    conf, (program, *others) = _split(words)
    if is_driver_here and secrets_in("", options := conf.get(_DRIVER_OPTIONS, "")):  # Spark puts them on Java's
        lines = (json.dumps(option, ensure_ascii=False) + "\n" for option in shlex.split(options))
        (folder / "java-options").write_text("".join(lines))
        conf[_DRIVER_OPTIONS] = json.dumps(f"@{folder}/java-options", ensure_ascii=False)
    (folder / "spark.conf").write_text(javaproperties.dumps(conf))
    return [program, "--extra-properties-file", str(folder / "spark.conf"), *others]


def _split(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """Return the settings, and the command without them. What follows the application is its own."""
    conf, others, rest = {}, words[:1], iter(words[1:])
    for word in rest:
        option, equals, attached = word.partition("=")
        if not word.startswith("-"):
            others += [word, *rest]
        elif option in ("--conf", "-c"):
            key, _, value = (attached if equals else next(rest, "")).partition("=")
            conf[key] = value
        else:
            others += [word] if equals or word in _SWITCHES else [word, next(rest, "")]
    return conf, others
