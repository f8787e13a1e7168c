"""The YARN applications that one try of an action starts. They outlive its program, so they are killed by their tag."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from groupcheck.compute.spark import yarn
from groupcheck.console import log
from groupcheck.errors import GroupcheckError
from groupcheck.oozie.actions.plan import FOLDER, Command, InFolder
from groupcheck.oozie.el.basic_functions import configuration_xml
from groupcheck.oozie.errors import ActionError
from groupcheck.store import hadoop_conf

MAPREDUCE_TAGS, TEZ_TAGS, SPARK_TAGS = "mapreduce.job.tags", "tez.application.tags", "spark.yarn.tags"
TAGGED_CONF = "oozie-hadoop-conf"
_PACKAGED_CONF = "/etc/hadoop/conf"  # where the packages of Bigtop and its descendants keep it


class YarnJobs:
    def __init__(self, action: str, may_start_any: bool) -> None:
        """`action` is a name that all tries of the action share."""
        self.tags: tuple[str, ...] = ()
        if may_start_any and _conf_folder():
            self.tags = tuple(f"groupcheck-{tag.hex}" for tag in (uuid.uuid5(uuid.NAMESPACE_OID, action), uuid.uuid4()))

    def kill_earlier_tries(self) -> None:
        """The machine of an earlier try may have been lost, with the process that would have killed its jobs."""
        try:
            for application in yarn.kill_tagged(self.tags[0]) if self.tags else ():
                log.info(f"Killed {application}, which an earlier try left running.")
        except GroupcheckError as error:
            raise ActionError(str(error)) from None

    @contextmanager
    def killed_on_failure(self) -> Iterator[None]:
        """Kill this try's applications if the block raises, or if this process dies in it."""
        if not self.tags:
            yield
            return
        with yarn.killed_afterwards(self.tags[1]) as have_ended:
            yield
            have_ended()


def tagged(
    settings: dict[str, str], tags: tuple[str, ...], names: tuple[str, ...] = (MAPREDUCE_TAGS, TEZ_TAGS)
) -> dict[str, str]:
    return appended(settings, dict.fromkeys(names, ",".join(tags)))


def appended(settings: dict[str, str], more: dict[str, str]) -> dict[str, str]:
    """Add to settings that are comma-separated lists."""
    return settings | {
        name: ",".join(filter(None, [settings.get(name), added])) for name, added in more.items() if added
    }


def with_tagged_defaults(command: Command, tags: tuple[str, ...]) -> Command:
    """Tag the jobs of a program that may not read the action's configuration, by a copy of the site's own."""
    if not tags or not (folder := _conf_folder()):
        return command
    site = {name: hadoop_conf.setting(name) for name in (MAPREDUCE_TAGS, TEZ_TAGS)}
    added = "".join(re.findall("<property>.*</property>", configuration_xml(tagged(site, tags)), re.DOTALL))
    texts = {}
    for name in ("core-site.xml", "mapred-site.xml"):
        written = Path(folder, name).read_text("utf-8", "replace") if os.path.isfile(f"{folder}/{name}") else ""
        start, end, _ = written.rpartition("</configuration>")
        texts[f"{TAGGED_CONF}/{name}"] = f"{start if end else '<configuration>'}{added}</configuration>\n"
    links = {f"{TAGGED_CONF}/{name}": os.path.abspath(f"{folder}/{name}") for name in os.listdir(folder)}
    for_spark = (os.environ | command.environment).get("SPARK_SUBMIT_OPTS", "")
    environment = dict.fromkeys(["HADOOP_CONF_DIR", "YARN_CONF_DIR"], InFolder(f"{FOLDER}/{TAGGED_CONF}"))
    return replace(
        command,
        environment=environment
        | command.environment
        | {"SPARK_SUBMIT_OPTS": f"{for_spark} -D{SPARK_TAGS}={','.join(tags)}"},
        texts=command.texts | texts,
        links={name: path for name, path in links.items() if name not in texts},
    )


def _conf_folder() -> str | None:
    """Return the folder of the site's yarn-site.xml, if there is one, and make YARN's client read it."""
    folders = (hadoop_conf.conf_folder() or _PACKAGED_CONF, os.environ.get("YARN_CONF_DIR"))
    folder = next((folder for folder in folders if folder and os.path.isfile(f"{folder}/yarn-site.xml")), None)
    if folder:
        os.environ.setdefault("HADOOP_CONF_DIR", folder)
    return folder
