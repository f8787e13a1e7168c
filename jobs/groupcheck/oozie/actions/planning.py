"""Evaluates an action's XML into a plan of what to run. In a preview, nothing remote is contacted."""

import os
import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from glob import escape, glob
from itertools import pairwise

from groupcheck.oozie import files
from groupcheck.oozie.actions import git_action, hadoop_actions
from groupcheck.oozie.actions.arguments import assignments, flagged, shell_words, spark_options
from groupcheck.oozie.actions.plan import (
    FOLDER,
    OUTPUT_FILE,
    SETTINGS_FILE,
    Command,
    Copy,
    InFolder,
    Mail,
    Plan,
    SparkJob,
    SubWorkflow,
    Work,
)
from groupcheck.oozie.actions.reader import ActionReader
from groupcheck.oozie.actions.yarn_jobs import (
    MAPREDUCE_TAGS,
    SPARK_TAGS,
    TAGGED_CONF,
    TEZ_TAGS,
    tagged,
    with_tagged_defaults,
)
from groupcheck.oozie.el.basic_functions import configuration_xml
from groupcheck.oozie.errors import ActionError
from groupcheck.oozie.files import FileCommand, Trash
from groupcheck.oozie.workflows.action_types import FILE_COMMANDS
from groupcheck.oozie.xml.document import Element
from groupcheck.oozie.xml.empty_segments import PathWithEmptySegment
from groupcheck.oozie.xml.paths import split, uri
from groupcheck.oozie.xml.properties import configuration

_ARGUMENTS = {"move": "target", "chmod": "permissions", "chgrp": "group", "setrep": "replication-factor"}
_SKIP_TRASH = {"": Trash.IF_POSSIBLE, "true": Trash.SKIP, "1": Trash.SKIP, "false": Trash.REQUIRED, "0": Trash.REQUIRED}
_LAUNCHER_SETTINGS = ("oozie.launcher.", "oozie.action.")
_LAUNCHER_MAIN = "oozie.launcher.action.main.class"
_PLAIN_COPY_OPTION = re.compile(r"-(p[a-z]*|D.+|update|overwrite|skipcrccheck)")


class Planner(ActionReader):
    def plan(self) -> Plan:
        before = [self._file_command(each) for each in self.action.within("prepare") + self.action.all(*FILE_COMMANDS)]
        if self.action.tag == "fs":
            return Plan(before, None)
        return Plan(before, _PLANNERS[self.action.tag](self), self._warnings())

    def _warnings(self) -> tuple[str, ...]:
        if self.action.tag in ("sub-workflow", "email", "ssh") or not (main := self.oozie_setting(_LAUNCHER_MAIN)):
            return ()
        return (f"{_LAUNCHER_MAIN} has no effect: the action runs as any {self.action.tag} action, without {main}.",)

    def _file_command(self, element: Element) -> FileCommand:
        written = element["source" if element.tag == "move" else "path"]
        path = self.data(given := self.scope.text(written))
        if path.startswith("hcat:"):
            raise ActionError(f"Cannot {element.tag} {path}: HCatalog is not supported. Use a hive or hive2 action.")
        if element.tag == "delete" and not self.scope.is_open(path):
            files.check_deletable(path)
        is_parent = isinstance(given, PathWithEmptySegment) or posixpath.basename(given.rstrip("/ ")) in (".", "..")
        if element.tag in ("delete", "move") and is_parent and not self.scope.is_open(path):
            raise ActionError(f"Refused to {element.tag} {path}: a name in {written} is empty, or only dots.")
        if element.tag == "delete":
            return FileCommand("delete", path, trash=self._trash(element))
        argument = self.scope.text(element[_ARGUMENTS[element.tag]]) if element.tag in _ARGUMENTS else ""
        if element.tag == "move" and not self.scope.is_open(argument):
            argument = self.resolver.on(split(uri(path))[0]).data(argument)
        if element.tag not in ("chmod", "chgrp") or self.scope.text(element.attributes.get("dir-files", "")) == "false":
            return FileCommand(element.tag, path, argument)
        return FileCommand(element.tag, path, argument, None if element.first("recursive") else 1)

    def _trash(self, delete: Element) -> Trash:
        skips = self.scope.text(delete.attributes.get("skip-trash", "")).strip()
        if self.scope.is_open(skips):
            return Trash.IF_POSSIBLE
        if skips.lower() not in _SKIP_TRASH:
            raise ActionError(f"skip-trash must be true or false, not {skips!r:.60}.")
        return _SKIP_TRASH[skips.lower()]

    def _spark(self) -> SparkJob:
        base, library_files, jars = self.command([]), self.library_files(), self.needed("jar")
        by_name = library_files | base.files
        named = [jars] if self.scope.is_open(jars) else [each.strip() for each in jars.split(",")]
        application, *others = (by_name.get(each) or self.resource(each) for each in named)
        options = [word for tag in ("name", "class") if self.text(tag) for word in (f"--{tag}", self.text(tag))]
        options += flagged("--conf", assignments(self.hadoop_settings(), "spark.hadoop."))
        options += spark_options(self.scope, self.action.text_of("spark-opts"))
        if self.yarn_tags:
            conf = dict(word.partition("=")[::2] for flag, word in pairwise(options) if flag == "--conf")
            options += ["--conf", f"{SPARK_TAGS}={tagged(conf, self.yarn_tags, (SPARK_TAGS,))[SPARK_TAGS]}"]
        paths = dict.fromkeys([*others, *library_files.values()])
        libraries = [path for path in paths if path != application and not os.path.isdir(path)]
        master, mode = self.text("master"), self.text("mode")
        return SparkJob(master, mode, options, libraries, application, self.texts("arg"), base, library_files)

    def _shell(self) -> Command:
        command = self.command([self.needed("exec"), *self.texts("argument")])
        libraries = {posixpath.basename(path): path for path in glob(f"{escape(self.resolver.folder)}/lib/*")}
        return self._configured(replace(command, files=libraries | command.files))

    def _configured(self, command: Command) -> Command:
        """Give a program of the app's own the action's configuration file, and tag whatever it starts on YARN."""
        settings = tagged(
            self.default_filesystem() | self.settings(), self.yarn_tags, (MAPREDUCE_TAGS, TEZ_TAGS, SPARK_TAGS)
        )
        return with_tagged_defaults(
            replace(command, texts={SETTINGS_FILE: configuration_xml(settings)}), self.yarn_tags
        )

    def _java(self) -> Command:
        command = self.command([])
        folders = {f"oozie-lib-{at}": folder for at, folder in enumerate(self.library_folders())}
        inherited = [os.environ.get("CLASSPATH", "")] * (not self.job.preview)
        entries = [".", "*", *(f"{name}/*" for name in folders), TAGGED_CONF if self.yarn_tags else "", *inherited]
        path = os.pathsep.join(filter(None, entries))
        # The paths must be absolute: programs open new Path("file:///", value), and Hadoop ignores a missing file.
        flags: list[str] = [
            InFolder(f"-Doozie.action.conf.xml={FOLDER}/{SETTINGS_FILE}"),
            InFolder(f"-Doozie.action.output.properties={FOLDER}/{OUTPUT_FILE}"),
        ]
        flags += [f"-D{SPARK_TAGS}={','.join(self.yarn_tags)}"] if self.yarn_tags else []
        resources = {name: path for name, path in self.library_files().items() if not name.endswith(".jar")}
        return replace(
            self._configured(command),
            words=["java", *flags, *self.java_options(), "-cp", path, self.needed("main-class"), *self.texts("arg")],
            files=resources | folders | command.files,
            capture="file" if command.capture else None,
        )

    def _distcp(self) -> Copy:
        arguments = [uri(self.data(each)) if each.startswith("/") else each for each in self.texts("arg")]
        defined = assignments(tagged(self.hadoop_settings(), self.yarn_tags), "-D")
        command = self.command(["hadoop", "distcp", *defined, *arguments])
        if options := self.java_options():
            command.environment["HADOOP_CLIENT_OPTS"] = " ".join(options)
        flags = [each for each in arguments if each.startswith("-")]
        paths = [each for each in arguments if split(each)[0]]
        if len(paths) < 2 or len(flags + paths) < len(arguments) or not all(map(_PLAIN_COPY_OPTION.fullmatch, flags)):
            return Copy(command, None)
        *sources, target = map(self.data, paths)
        keeps_access = any(re.fullmatch("-p([a-z]*p[a-z]*)?", flag) for flag in flags)
        return Copy(command, (sources, target, "-update" in flags or "-overwrite" in flags, keeps_access))

    def _hive2(self) -> Command:
        user = self.job.properties["user.name"]
        words = ["beeline", "-u", self.needed("jdbc-url"), "-n", user, "-w", "password", "-f", "script.sql"]
        words += flagged("--hivevar", self.parameters())
        # Oozie sends no job-xml either. It is mostly hive-site.xml, whose settings HiveServer2 refuses from a client.
        # Nor does it send Tez's tags, which a server with SQL-based authorization refuses.
        settings = tagged(self.hadoop_settings(job_xml=False), self.yarn_tags, (MAPREDUCE_TAGS,))
        words += flagged("--hiveconf", assignments(settings))
        command = self.command(words + self.texts("argument"))
        command.texts["password"] = self.text("password") or "none"  # in a file, as anyone can read a command line
        return self.with_script(command, "script.sql")

    def _ssh(self) -> Command:
        command = self.action.child("command").text
        remote = shell_words(self.scope, command, spread=len(self.scope.parts(command)) == 1)
        remote += [word for each in self.action.all("args") for word in shell_words(self.scope, each.text, False)]
        # The remote host always passes the command to a shell, so every word is quoted.
        remote_line = shlex.join(remote + self.texts("arg"))
        return self.command(["ssh", "-o", "BatchMode=yes", "--", self.needed("host"), remote_line])

    def _email(self) -> Mail:
        headers = {
            "To": self.needed("to"),
            "Cc": self.text("cc"),
            "Bcc": self.text("bcc"),
            "Subject": self.needed("subject"),
        }
        attachments = [self.data(each) for each in self.text("attachment").split(",") if each.strip()]
        headers = {name: " ".join(value.split()) for name, value in headers.items() if value}
        return Mail(headers, self.needed("body"), self.text("content_type") or "text/plain", attachments)

    def _sub_workflow(self) -> SubWorkflow:
        properties = self.job.properties
        values = (
            dict(properties) if self.action.first("propagate-configuration") else {"user.name": properties["user.name"]}
        )
        # As in Oozie, the global configuration is merged into the action's, so the child gets it as properties.
        values |= self.evaluated(self.templates(), _LAUNCHER_SETTINGS)
        values |= self.evaluated(configuration(self.action.within("configuration")))
        if properties.get("oozie.wf.subworkflow.classpath.inheritance", "").lower() == "true":
            folders = [values.get("oozie.libpath", ""), *map(uri, self.library_folders())]
            values["oozie.libpath"] = ",".join(filter(None, folders))
        return SubWorkflow(self.resource(self.needed("app-path")), values)


_PLANNERS: dict[str, Callable[[Planner], Work]] = {
    "spark": Planner._spark,
    "shell": Planner._shell,
    "java": Planner._java,
    "distcp": Planner._distcp,
    "hive2": Planner._hive2,
    "map-reduce": hadoop_actions.map_reduce,
    "pig": hadoop_actions.pig,
    "hive": hadoop_actions.hive,
    "sqoop": hadoop_actions.sqoop,
    "git": git_action.clone,
    "ssh": Planner._ssh,
    "email": Planner._email,
    "sub-workflow": Planner._sub_workflow,
}
