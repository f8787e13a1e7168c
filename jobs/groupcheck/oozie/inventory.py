"""`groupcheck oozie check` on a folder of apps: one table for planning a move."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from groupcheck.errors import GroupcheckError, InputError
from groupcheck.oozie.actions.plan import Mail, SubWorkflow
from groupcheck.oozie.deadlines import deadlines, still_needed
from groupcheck.oozie.errors import Refused
from groupcheck.oozie.preview import Preview
from groupcheck.oozie.submissions import Submission, dag_ids, files_under, find_submissions
from groupcheck.oozie.task_layout import Level
from groupcheck.oozie.xml.document import read_xml

RUNS, NEEDS, FAILS, REFUSED = "runs", "needs properties", "would fail", "refused"


@dataclass
class Row:
    dag_id: str
    state: str
    reasons: list[str] = field(default_factory=list)
    required: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)  # the missing properties that only some paths read
    programs: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)  # the workflows that it runs


@dataclass(frozen=True)
class Inventory:
    root: str
    rows: list[Row]
    parts: list[str]  # the DAGs that have no row, since other apps run their files and give them their properties
    unused: list[str]  # the XML files of apps that no DAG runs
    has_others: bool  # whether there are apps that one in the top folder does not run

    @classmethod
    def of(cls, root: str, overrides: Mapping[str, str]) -> "Inventory":
        root = os.path.abspath(root)
        found = dag_ids(root, find_submissions(root, overrides))
        rows = {dag_id: _row(dag_id, each) for dag_id, each in found.items()}
        used = {file for dag_id, row in rows.items() for file in row.files - {found[dag_id].file}}
        parts = {
            name for name, each in found.items() if each.is_part or (not each.has_properties and each.file in used)
        }
        used |= {file for each in found.values() for file in (each.file, each.bundle_file)}
        # What a refused app would run is not known, so the files of its folder are given the benefit of the doubt.
        doubtful = {found[name].folder for name, row in rows.items() if row.state == REFUSED and name not in parts}
        files = (
            file for file in files_under(root, ".xml") if file not in used and os.path.dirname(file) not in doubtful
        )
        unused = list(filter(_defines_an_app, files))
        if not found and not unused:
            raise InputError(f"There is no Oozie workflow, coordinator or bundle in {root}, nor in a folder below it.")
        loading = sorted(name for name in parts if rows[name].state != REFUSED or not found[name].is_part)
        own = {file for name, row in rows.items() if found[name].folder == root for file in row.files}
        has_others = any(found[name].folder != root and found[name].file not in own for name in rows.keys() - parts)
        return cls(root, [rows[dag_id] for dag_id in sorted(rows.keys() - parts)], loading, unused, has_others)

    @property
    def refused(self) -> int:
        return sum(row.state == REFUSED for row in self.rows)

    def __str__(self) -> str:
        table = [("DAG", "state", "programs", "missing properties, or why not")]
        table += [(row.dag_id, row.state, _listed(row.programs) or "-", "; ".join(_details(row))) for row in self.rows]
        widths = [max(len(cells[column]) for cells in table) for column in range(3)] + [0]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        states = Counter(row.state for row in self.rows)
        counts = ", ".join(f"{state}: {states[state]}" for state in (RUNS, NEEDS, FAILS, REFUSED) if states[state])
        lines += ["", f"Apps: {len(self.rows)} ({counts})"]
        if self.parts:
            lines.append(f"Parts of these apps, whose own DAGs should stay paused: {_listed(self.parts)}")
        if self.unused:
            lines.append(
                f"Without a DAG, until a properties file names them as its application: {_listed(self.unused)}"
            )
        lines.append(f"Missing properties: {_counted(row.required | row.optional for row in self.rows)}")
        lines.append(f"The workers need: {_counted(row.programs for row in self.rows)}")
        return "\n".join(lines).replace(f"{self.root}/", "")


def _defines_an_app(file: str) -> bool:
    try:
        read_xml(file, "workflow-app", "coordinator-app", "bundle-app")
    except Refused:
        return False
    return True


def _row(dag_id: str, submission: Submission) -> Row:
    try:
        app = submission.load()
        hide, app = app.properties.hide, replace(app, properties=app.properties.without_secrets())
        preview = app.preview()
        required = still_needed(app, preview, deadlines(app, Level.of(preview)))
    except Refused as refusal:
        return Row(dag_id, REFUSED, refusal.problems)
    except Exception as error:  # whatever is wrong with one app, the others must be listed
        return Row(dag_id, REFUSED, [str(error) if isinstance(error, GroupcheckError) else repr(error)])
    row = Row(dag_id, RUNS, required=required, optional=preview.missing() - required)
    _collect(preview, row, may_run=True)
    row.state, row.reasons = NEEDS if required else row.state, list(map(hide, row.reasons))
    return row


def _collect(preview: Preview, row: Row, may_run: bool) -> None:
    row.files.add(preview.job.definition.path)
    reachable = preview.reachable() if may_run else set()
    for name, node in preview.nodes.items():
        if node.failure and name in reachable:
            row.state = FAILS
            row.reasons.append(f"{name}: {preview.job.properties.hide(node.failure)}")
        if node.child:
            row.optional |= node.child.missing() - row.required
            _collect(node.child, row, name in reachable)
        elif node.plan and isinstance(work := node.plan.work, SubWorkflow) and not os.path.exists(work.path):
            row.reasons.append(f"{name} runs {work.path}, which is not checked")
        elif node.plan:
            row.reasons += [f"{name}: {warning}" for warning in node.plan.warnings]
            row.programs.update(["an SMTP connection"] if isinstance(node.plan.work, Mail) else node.plan.programs)


def _details(row: Row) -> Iterator[str]:
    yield from [_listed(row.required)] * bool(row.required)
    yield from [f"on some paths: {_listed(row.optional)}"] * bool(row.optional)
    yield from (" ".join(reason.split()).rstrip(".") for reason in dict.fromkeys(row.reasons))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))


def _counted(groups: Iterable[set[str]]) -> str:
    """List each name with the number of apps that it is in, the commonest first."""
    counts = Counter(name for group in groups for name in sorted(group))
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common()) or "none"
