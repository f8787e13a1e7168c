"""The Hadoop client settings of this machine, or of the YARN container that this process runs in."""

import os
from xml.etree.ElementTree import ParseError

from defusedxml import ElementTree

from groupcheck.errors import InputError

# Spark puts the submitter's HADOOP_CONF_DIR here, in the folder that each of its YARN containers starts in.
_SHIPPED = "__spark_conf__/__hadoop_conf__"


def conf_folder() -> str | None:
    if os.path.isdir(_SHIPPED):
        return os.path.abspath(_SHIPPED)
    home = os.environ.get("HADOOP_HOME")
    return os.environ.get("HADOOP_CONF_DIR") or os.environ.get("YARN_CONF_DIR") or (home and f"{home}/etc/hadoop")


def setting(name: str) -> str:
    """Return a setting from any of the site's files, or "" if it is left to Hadoop's default."""
    return (_site("core") | _site("hdfs") | _site("yarn") | _site("mapred")).get(name, "")


def _site(service: str) -> dict[str, str]:
    folder = conf_folder()
    if not folder or not os.path.isfile(path := f"{folder}/{service}-site.xml"):
        return {}
    try:
        entries = list(ElementTree.parse(path).iter("property"))
    except (OSError, ValueError, ParseError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    return {own.findtext("name", "").strip(): own.findtext("value", "").strip() for own in entries}


def default_hdfs() -> str:
    """The name service or NameNode that hdfs:///path means, or "" if the default file system is not HDFS."""
    scheme, _, authority = setting("fs.defaultFS").partition("://")
    return authority.rstrip("/") if scheme.lower() == "hdfs" else ""
