"""The plan of an action says what to run, with every expression evaluated. planning.py builds it from the XML."""

import os
import posixpath
import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple
from urllib.parse import quote

from groupcheck.compute import masters
from groupcheck.compute.interpreter import module_command, same_imports
from groupcheck.oozie.files import FileCommand
from groupcheck.oozie.xml.paths import uri

SETTINGS_FILE, OUTPUT_FILE = "action.xml", "action-output.properties"
FOLDER = "$PWD"
_SHIPPING_FLAGS = ("--jars", "--py-files", "--files", "--archives")
_CLASS_PATH = "SPARK_DIST_CLASSPATH"


class InFolder(str):
    """A word or variable in which $PWD stands for the action's folder, whose path is known only once it starts."""


@dataclass(frozen=True)
class Command:
    """A program to run in a fresh folder, without a shell.

    `files` and `archives` map names in that folder to the paths that they come from, and `texts` maps names to content.
    `links` maps names in it to the local paths that they lead to.
    `uploads` maps names in it to the paths that they are copied to once the program has succeeded.
    """

    words: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    archives: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    capture: Literal["stdout", "file", "counters"] | None = None
    uploads: dict[str, str] = field(default_factory=dict)
    error_line: str = ""  # a pattern for the line of output that says why it failed, if its last lines do not
    links: dict[str, str] = field(default_factory=dict)
    standard_input: str = ""

    def in_folder(self, folder: str) -> "Command":
        def filled(text: str) -> str:
            return text.replace(FOLDER, folder) if isinstance(text, InFolder) else text

        environment = {"PWD": folder} | {name: filled(value) for name, value in self.environment.items()}
        return replace(self, words=list(map(filled, self.words)), environment=environment)


def mapreduce_client(arguments: list[str], base: Command | None = None) -> Command:
    """Return the command that runs mapreduce_client.py, with the files and environment of `base`."""
    base = base or Command([])
    words = module_command(f"{__package__}.mapreduce_client", *arguments)
    environment = base.environment | same_imports()
    return replace(base, words=words, environment=environment, capture="counters", error_line="^groupcheck: ")


class Cluster(NamedTuple):
    """The settings of Airflow's Spark connection, which take precedence over the action's."""

    master: str = ""
    mode: str = ""
    options: tuple[str, ...] = ()
    program: str = "spark-submit"


@dataclass(frozen=True)
class SparkJob:
    master: str
    mode: str
    options: list[str]
    libraries: list[str]
    application: str
    arguments: list[str]
    base: Command
    library_files: dict[str, str] = field(default_factory=dict)  # all that lib/ and oozie.libpath hold, by name

    def placed(self, cluster: Cluster) -> tuple[str, str]:
        """Return the master and the deploy mode to submit with."""
        master, _, mode = self.master.partition("-") if self.master.startswith("yarn-") else (self.master, "", "")
        master = cluster.master or master
        return master, "client" if masters.is_local_master(master) else cluster.mode or mode or self.mode or "client"

    def command(self, cluster: Cluster) -> Command:
        master, mode = self.placed(cluster)
        here = mode != "cluster"  # the driver then finds its files in the action's folder, as under Oozie
        asked: dict[str, list[str]] = {flag: [] for flag in _SHIPPING_FLAGS}
        options, words = iter(self.options), [cluster.program]
        for word in options:
            if word in asked:  # spark-submit would keep only the last of them
                asked[word] += filter(None, next(options, "").split(","))
            else:
                words.append(word)
        words += [
            word for flag, paths in self._shipped(asked, here).items() if paths for word in (flag, ",".join(paths))
        ]
        words += [*cluster.options, *(["--master", master] if master else []), "--deploy-mode", mode]
        if master.startswith("spark://") and not here:
            words += ["--conf", "spark.standalone.submit.waitAppCompletion=true"]
        words += [self.application if self.application.startswith("/") and here else uri(self.application)]
        base = self._folder(here)
        return replace(
            base, words=words + self.arguments, environment=masters.loopback_variables(master) | base.environment
        )

    def _shipped(self, asked: dict[str, list[str]], here: bool) -> dict[str, list[str]]:
        """Return the paths for --jars, --py-files, --files and --archives, from both the action and its spark-opts.

        Each name is shipped once: Spark refuses one name from two paths, and on YARN it drops the second.
        """
        files, libraries = self.base.files, self._libraries_by_flag(here)
        archives = [f"{uri(path)}#{name}" for name, path in self.base.archives.items()]
        # A bare name in spark-opts is the library of that name in the action's folder.
        spelled = {
            name: entry for entries in libraries.values() for name, entry in entries.items() if name not in files
        }
        asked = {flag: [spelled.get(each.removeprefix("./"), each) for each in paths] for flag, paths in asked.items()}
        from_action = {flag: [*entries.values()] for flag, entries in libraries.items()} | {"--archives": archives}
        from_action["--files"][:0] = [name if here else f"{uri(path)}#{name}" for name, path in files.items()]
        keytabs = [path for flag, path in pairwise(self.options) if flag == "--keytab"]
        taken = {flag: _names(paths) for flag, paths in asked.items()}
        taken["--files"] = _names(archives + keytabs).union(*taken.values())
        return {
            flag: [each for each in from_action[flag] if _name(each) not in taken[flag]] + [*dict.fromkeys(asked[flag])]
            for flag in asked
        }

    def _libraries_by_flag(self, here: bool) -> dict[str, dict[str, str]]:
        """Group the libraries by the flag that ships them. Each name maps to the entry to give spark-submit."""
        found: dict[str, dict[str, str]] = {"--jars": {}, "--py-files": {}, "--files": {}}
        names = {path: name for name, path in self.library_files.items()}
        for path in self.libraries:
            name = names.get(path, path)
            if path.endswith(".jar"):
                found["--jars"][name] = uri(path)
            elif name in self.base.files:
                continue  # a <file> takes its place
            elif self._is_python_library(path):
                found["--py-files"][name] = uri(path)
            elif path in names and not re.search("[,#]", name):  # spark-submit reads , and # as separators
                found["--files"][name] = name if here else quote(uri(path), ":/@")
        return found

    def _folder(self, here: bool) -> Command:
        """Return a command that has the files and environment for spark-submit, but no arguments yet.

        In cluster mode, a <file> is copied to the action's folder only if an option names it.
        """
        if not here:
            named = {part.removeprefix("./") for word in self.options for part in re.split("[,=#]", word)}
            files = {name: path for name, path in self.base.files.items() if name in named}
            return replace(self.base, files=self.library_files | files, archives={})
        # As in Oozie's launcher, the folder is on the class path, where the driver looks for hive-site.xml.
        inherited = (os.environ | self.base.environment).get(_CLASS_PATH)
        environment = self.base.environment | {_CLASS_PATH: os.pathsep.join(filter(None, [".", inherited]))}
        return replace(self.base, files=self.library_files | self.base.files, environment=environment)

    def _is_python_library(self, path: str) -> bool:
        return self.application.endswith(".py") and path.endswith((".py", ".zip", ".egg"))


def _name(entry: str) -> str:
    """Return the name that a file is shipped under: the part after #, or else its base name."""
    path, _, alias = entry.partition("#")
    return alias or posixpath.basename(path)


def _names(entries: list[str]) -> set[str]:
    """Return the names of the entries, both with and without their #name aliases."""
    return {_name(form) for entry in entries for form in (entry, entry.partition("#")[0])}


class Copy(NamedTuple):
    """A distcp action."""

    command: Command
    plain: tuple[list[str], str, bool, bool] | None  # the arguments of files.copy, unless an option needs Hadoop


class Mail(NamedTuple):
    headers: dict[str, str]
    body: str
    content_type: str
    attachments: list[str]


class SubWorkflow(NamedTuple):
    path: str
    properties: dict[str, str]


Work = Command | SparkJob | Copy | Mail | SubWorkflow


class Plan(NamedTuple):
    before: list[FileCommand]  # the commands of <prepare>, or of an fs action
    work: Work | None  # None for an fs action
    warnings: tuple[str, ...] = ()

    @property
    def command(self) -> Command | None:
        """Return the command that the action starts, if it starts one."""
        match self.work:
            case SparkJob():
                return self.work.command(Cluster())
            case Copy(command) | (Command() as command):
                return command
        return None

    @property
    def programs(self) -> list[str]:
        """Return the programs that a worker must have for the action. One that the app ships is not among them."""
        command = self.command
        if not command or (isinstance(self.work, Copy) and self.work.plain):
            return []
        if command.capture == "counters":
            return ["hadoop"]  # which the MapReduce client starts
        return [] if command.words[0].removeprefix("./") in command.files else [command.words[0]]
