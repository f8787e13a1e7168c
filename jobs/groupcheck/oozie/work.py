"""What an action does, once its expressions are evaluated."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from groupcheck import masters
from groupcheck.oozie.files import FileCommand
from groupcheck.oozie.places import uri

SETTINGS_FILE, OUTPUT_FILE = "action.xml", "action-output.properties"


@dataclass(frozen=True)
class Command:
    """It runs without a shell, in a fresh folder. Files and archives are copied there, under these names."""

    words: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    archives: dict[str, str] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    capture: Literal["stdout", "file"] | None = None


class Cluster(NamedTuple):
    """What a Spark connection sets. It comes before the action's own."""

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

    def placed(self, cluster: Cluster) -> tuple[str, str]:
        master, _, mode = self.master.partition("-") if self.master.startswith("yarn-") else (self.master, "", "")
        master = cluster.master or master
        return master, "client" if masters.is_local_master(master) else cluster.mode or mode or self.mode or "client"

    def command(self, cluster: Cluster) -> Command:
        master, mode = self.placed(cluster)
        files, archives = self.base.files, self.base.archives
        here = mode != "cluster"  # then the driver finds its files in its own folder, as it does under Oozie
        shipped = {
            "--jars": [uri(path) for path in self.libraries if path.endswith(".jar")],
            "--py-files": [uri(path) for path in self.libraries if self._is_python_library(path)],
            "--files": [name if here else f"{uri(path)}#{name}" for name, path in files.items()],
            "--archives": [f"{uri(path)}#{name}" for name, path in archives.items()],
        }
        options, words = iter(self.options), [cluster.program]
        for word in options:
            if word in shipped:  # spark-submit would keep only the last of them
                shipped[word].append(next(options, ""))
            else:
                words.append(word)
        words += [word for flag, paths in shipped.items() if paths for word in (flag, ",".join(paths))]
        words += [*cluster.options, *(["--master", master] if master else []), "--deploy-mode", mode]
        if master.startswith("spark://") and not here:
            words += ["--conf", "spark.standalone.submit.waitAppCompletion=true"]
        words += [self.application if self.application.startswith("/") and here else uri(self.application)]
        return replace(
            self.base, words=words + self.arguments, files=files if here else {}, archives=archives if here else {}
        )

    def _is_python_library(self, path: str) -> bool:
        return self.application.endswith(".py") and path.endswith((".py", ".zip", ".egg"))


class Copy(NamedTuple):
    command: Command
    plain: tuple[list[str], str, bool] | None  # what files.copy takes, if no option needs Hadoop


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
    before: list[FileCommand]
    work: Work | None
