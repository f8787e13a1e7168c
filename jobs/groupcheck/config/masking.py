"""Keeping keys, tokens and passwords out of logs."""

import re

MASK = "***"
_NAME = r"(?:secret|passw|pwd|token|credential|key(?!tab|word))"
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
# The password of a URL (but not the port in host:8020/user/ann@CORP), or a setting inside a value, as in ?token=x or
# -Dstore.password=x.
_WITHIN = re.compile(
    rf"://[^/:@\s]*:(?!\d{{1,5}}/)(\S+)(?=@)|(?:[?&;]|-D)(?:[\w.-]*{_NAME}[\w.-]*|[\w-]*sig(?:nature)?)=([^&;\s]+)",
    re.IGNORECASE,
)
# The same for spark.redaction.regex. Spark hides a setting in its UI and its logs if the name or the value matches.
SPARK_REDACTION = f"(?i){_NAME}|{_WITHIN.pattern}"


def secrets_in(name: str, value: str) -> list[str]:
    """Return the parts of a flag's or setting's value that must be hidden."""
    if _SECRET_NAME.search(name) and value.lower() not in ("", "true", "false"):
        return [value]
    return [found[1] or found[2] for found in _WITHIN.finditer(value)]


def masked(name: str, value: str) -> str:
    if secrets_in(name, value) == [value]:
        return MASK
    return _WITHIN.sub(lambda found: found[0].removesuffix(found[1] or found[2]) + MASK, value)
