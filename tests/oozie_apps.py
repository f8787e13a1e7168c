"""Small Oozie apps, written for a test."""

from groupcheck.oozie.actions.launcher import Stop
from groupcheck.oozie.app import App
from groupcheck.oozie.runner import Runner

KILL = "<kill name='fail'><message>${wf:lastErrorNode()}: ${wf:errorMessage(wf:lastErrorNode())}</message></kill>"


def action(name, body, ok="end", error="fail", attributes=""):
    return f"<action name='{name}' {attributes}>{body}<ok to='{ok}'/><error to='{error}'/></action>"


def sh(script, *arguments, more=""):
    words = "".join(f"<argument>{word}</argument>" for word in ("-c", script, "sh", *arguments))
    return f"<shell xmlns='uri:oozie:shell-action:0.2'><exec>sh</exec>{words}{more}</shell>"


def note(name, text=None, **transitions):
    """An action that adds a line to ${out}/notes."""
    return action(name, sh('echo "$1" >> "$2/notes"', text or name, "${out}"), **transitions)


def decision(name, default, **cases):
    written = "".join(f"<case to='{to}'>{test}</case>" for to, test in cases.items())
    return f"<decision name='{name}'><switch>{written}<default to='{default}'/></switch></decision>"


def fork(name, *paths, join, to):
    starts = "".join(f"<path start='{path}'/>" for path in paths)
    return f"<fork name='{name}'>{starts}</fork><join name='{join}' to='{to}'/>"


def properties_xml(tag="configuration", **values):
    given = {name: "" if value is None else f"<value>{value}</value>" for name, value in values.items()}
    return f"<{tag}>{''.join(f'<property><name>{k}</name>{v}</property>' for k, v in given.items())}</{tag}>"


def write_app(folder, *nodes, start="a", files=None, **properties):
    folder.mkdir(parents=True, exist_ok=True)
    body = "\n".join([f"<start to='{start}'/>", *nodes, KILL, "<end name='end'/>"])
    texts = {
        "workflow.xml": f"<workflow-app xmlns='uri:oozie:workflow:0.5' name='test'>\n{body}\n</workflow-app>",
        "job.properties": "".join(f"{name}={value}\n" for name, value in ({"out": folder} | properties).items()),
    }
    for name, text in (texts | (files or {})).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def coordinator(body="", frequency="${coord:days(1)}", start="2024-03-08T08:00Z", end="2024-03-11T07:00Z", **values):
    return (
        f"<coordinator-app xmlns='uri:oozie:coordinator:0.4' name='c' frequency='{frequency}' start='{start}' "
        f"end='{end}' timezone='America/Los_Angeles'>{body}<action><workflow><app-path>.</app-path>"
        f"{properties_xml(**values)}</workflow></action></coordinator-app>"
    )


def run_app(folder, **given):
    """Gives why it failed, if it did."""
    return Runner().run_job(App.load(str(folder)).job(given, "run-1"), Stop())


def notes(folder):
    return (folder / "notes").read_text().splitlines() if (folder / "notes").exists() else []


def sub_workflow(name, path, more="<propagate-configuration/>", **transitions):
    return action(name, f"<sub-workflow><app-path>{path}</app-path>{more}</sub-workflow>", **transitions)


def sla(nominal="${coord:nominalTime()}", **values):
    """The keywords are the other elements, with _ for -."""
    texts = {"nominal-time": nominal} | {name.replace("_", "-"): text for name, text in values.items()}
    inner = "".join(f"<sla:{tag}>{text}</sla:{tag}>" for tag, text in texts.items())
    return f"<sla:info xmlns:sla='uri:oozie:sla:0.2'>{inner}</sla:info>"


def with_sla(element, info):
    """Adds an SLA to an action, or to a coordinator's action."""
    return element.replace("</action>", f"{info}</action>")


def bundle(more="", path="${apps}/daily", **coordinators):
    """Each keyword is a coordinator's name and its properties."""
    inner = (
        f"<coordinator name='{name}'><app-path>{path}</app-path>{properties_xml(**values)}</coordinator>"
        for name, values in coordinators.items()
    )
    return f"<bundle-app xmlns='uri:oozie:bundle:0.2' name='loads'>{more}{''.join(inner)}</bundle-app>"
