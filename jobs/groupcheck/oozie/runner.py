"""Runs one node of a workflow job. It also runs a whole job in this process, which is how sub-workflows run."""

import json
import mimetypes
import re
import shlex
import shutil
import tarfile
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from email.message import EmailMessage
from pathlib import Path

from groupcheck.console import log
from groupcheck.errors import InputError, StoreUnavailable
from groupcheck.oozie import files
from groupcheck.oozie.actions import launcher
from groupcheck.oozie.actions.launcher import Stop
from groupcheck.oozie.actions.plan import Cluster, Command, Copy, Mail, SparkJob, SubWorkflow, Work, mapreduce_client
from groupcheck.oozie.actions.planning import Planner
from groupcheck.oozie.actions.secret_arguments import spark_without_secrets, without_secrets
from groupcheck.oozie.actions.yarn_jobs import YarnJobs
from groupcheck.oozie.errors import ActionError, ExpressionError, Stopped
from groupcheck.oozie.preview import choice, require_properties, shown
from groupcheck.oozie.workflows.action_types import ON_YARN, WITH_COUNTERS
from groupcheck.oozie.workflows.job import Definition, Job, Outcome
from groupcheck.oozie.workflows.retries import Retries
from groupcheck.oozie.workflows.workflow import Node
from groupcheck.store import storage

MAX_SUB_WORKFLOW_DEPTH = 50
_FINISHED_JOB = re.compile(r"Job (job_\d+_\d+) completed successfully")


class Runner:
    """Runs actions on this machine. The Airflow plugin overrides `submit` and `send` to use its connections."""

    def __init__(self, run: str | None = None, is_retry: bool = False) -> None:
        """`run` is a name that all tries of all tasks of one DAG run share, and no other run."""
        self._run, self._is_retry = run or uuid.uuid4().hex, is_retry

    def submit(self, spark: SparkJob, job: Job, node: Node, stop: Stop) -> None:
        spark = spark_without_secrets(spark, spark.placed(Cluster())[1], job.properties)
        self._launch(spark.command(Cluster()), job, stop)

    def send(self, message: EmailMessage) -> None:
        raise ActionError("Mail is sent through Airflow's SMTP connection.")

    def run_node(self, job: Job, node: Node, stop: Stop, retry: bool = True, first: Outcome | None = None) -> Outcome:
        """Run an action, with its retries if `retry` is set, or evaluate a decision.

        `first` is the outcome of the first attempt, if that was made elsewhere.
        """
        try:
            if node.kind == "decision":
                return Outcome(choice(node, job.scope()))
            retries = Retries.of(node, job.scope(), job.server) if retry else Retries()
            outcome = first or self._attempt(job, node, stop)
            for attempt in range(retries.most):
                if not outcome.error:
                    break
                minutes = retries.minutes * (2**attempt if retries.exponential else 1)
                log.info(f"{node.name} failed, and is tried again in {minutes} minutes: {outcome.error}")
                stop.wait(60 * minutes)
                self._is_retry = True  # also for the actions of a sub-workflow
                outcome = self._attempt(job, node, stop)
            return outcome
        except ExpressionError as error:
            return Outcome(None, job.properties.hide(f"{node.name} ({node.element.where}): {error}"))

    def run_job(self, job: Job, stop: Stop) -> str | None:
        """Run a job to its end. Return why it failed, or None if it succeeded."""
        require_properties(job)
        stop_nodes = Stop()
        running: dict[Future[Outcome], str] = {}
        with stop.calling(stop_nodes.set), ThreadPoolExecutor(len(job.workflow.nodes)) as pool:
            try:
                while not (progress := job.progress()).ending:
                    for name in progress.reached - job.outcomes.keys() - set(running.values()):
                        if (node := job.workflow.nodes[name]).kind in ("action", "decision"):
                            log.info(f"Starting {name} of {job.definition.path}")
                            running[pool.submit(self.run_node, job, node, stop_nodes)] = name
                    if not running:
                        break
                    for done in wait(running, return_when=FIRST_COMPLETED).done:
                        job.outcomes[running.pop(done)] = done.result()
            finally:
                stop_nodes.set()
        return job.failure(progress.ending)

    def _action_name(self, job: Job, node: Node) -> str:
        return f"{self._run} {job.id} {node.name}"

    def _attempt(self, job: Job, node: Node, stop: Stop) -> Outcome:
        stop.check()
        try:
            on_yarn = YarnJobs(self._action_name(job, node), node.action.tag in ON_YARN)
            plan = Planner(job, node.action, job.scope(), on_yarn.tags).plan()
            for warning in plan.warnings:
                log.warning(warning)
            if self._is_retry:  # before <prepare> deletes what such a job would go on writing
                on_yarn.kill_earlier_tries()
            files.check_sources(plan.before)
            for command in plan.before:
                log.info(job.properties.hide(shlex.join(command.words())))
                command.run()
            with on_yarn.killed_on_failure():
                captured = self._do(plan.work, job, node, stop) or {}
            if node.action.tag in WITH_COUNTERS:
                counters = json.loads(captured.get("counters", "{}"))
                return Outcome(node.target("ok"), counters=counters, external_id=captured.get("job", ""))
            return Outcome(node.target("ok"), data=captured)
        except (ExpressionError, Stopped):
            raise
        except (ActionError, InputError, StoreUnavailable, OSError, ValueError, tarfile.TarError) as error:
            return Outcome(node.target("error"), job.properties.hide(str(error)) or type(error).__name__)

    def _do(self, work: Work | None, job: Job, node: Node, stop: Stop) -> dict[str, str] | None:
        if isinstance(work, Command):
            work = without_secrets(node.action.tag, work, job.properties)
        match work:
            case Command() if node.action.tag == "sqoop" and _reads_counters(job):
                return self._launch_and_count(work, job, stop)
            case Command():
                return self._launch(work, job, stop)
            case SparkJob():
                self.submit(work, job, node, stop)
            case Copy(_, plain) if plain and not shutil.which("hadoop"):
                log.info("There is no hadoop command, so the files are copied through this worker.")
                files.copy(*plain)
            case Copy(command):
                self._launch(without_secrets(node.action.tag, command, job.properties), job, stop)
            case Mail():
                self.send(_message(work))
            case SubWorkflow(path, values):
                if job.depth == MAX_SUB_WORKFLOW_DEPTH:
                    raise ActionError(f"Sub-workflows are nested over {MAX_SUB_WORKFLOW_DEPTH} deep, the limit.")
                try:
                    failure = self.run_job(job.child(Definition.load(path), values, node.name), stop)
                except ExpressionError as error:  # the child's job fails, and this one takes its error transition
                    failure = str(error)
                if failure:
                    raise ActionError(failure)
        return None

    def _launch(
        self, command: Command, job: Job, stop: Stop, watch: Callable[[str], None] = lambda _: None
    ) -> dict[str, str]:
        log.info(job.properties.hide(shown(command.words)))
        return launcher.run(command, stop, job.properties.hide, watch)

    def _launch_and_count(self, command: Command, job: Job, stop: Stop) -> dict[str, str]:
        """Run a program, and add up the counters of the MapReduce jobs that its output names."""
        ids: list[str] = []
        self._launch(command, job, stop, lambda line: ids.extend(_FINISHED_JOB.findall(line)))
        return self._launch(mapreduce_client(["counters", *dict.fromkeys(ids)]), job, stop) if ids else {}


def _reads_counters(job: Job) -> bool:
    return any("hadoop:counters" in text for each in job.workflow.root.walk() for text in each.templates())


def _message(mail: Mail) -> EmailMessage:
    message = EmailMessage()
    for name, value in mail.headers.items():
        try:
            message[name] = value
        except (IndexError, AttributeError):  # the email parser raises these for an incomplete address
            raise ActionError(f"{name}: {value!r} is not a list of mail addresses.") from None
    message.set_content(mail.body, subtype=mail.content_type.partition(";")[0].strip().removeprefix("text/"))
    for path in mail.attachments:
        kind, _, subtype = (mimetypes.guess_type(path)[0] or "application/octet-stream").partition("/")
        with storage.open_file(path) as file:
            message.add_attachment(file.read(), maintype=kind, subtype=subtype, filename=Path(path).name)
    return message
