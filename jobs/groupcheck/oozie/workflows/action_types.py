"""The types of action: the elements that each may hold, and those that it needs."""

SHARED = ("job-tracker", "resource-manager", "name-node", "job-xml", "configuration", "launcher")
_LAUNCHED = (*SHARED, "prepare", "file", "archive")
FILE_COMMANDS = ("delete", "mkdir", "move", "touchz", "chmod", "chgrp", "setrep")
ACTIONS = {
    "spark": (*_LAUNCHED, "master", "mode", "name", "class", "jar", "spark-opts", "arg"),
    "fs": (*SHARED, *FILE_COMMANDS),
    "shell": (*_LAUNCHED, "exec", "argument", "env-var", "capture-output"),
    "java": (*_LAUNCHED, "main-class", "java-opts", "java-opt", "arg", "capture-output"),
    "sub-workflow": ("app-path", "propagate-configuration", "configuration"),
    "distcp": (*_LAUNCHED, "java-opts", "arg"),
    "hive2": (*_LAUNCHED, "jdbc-url", "password", "script", "query", "param", "argument"),
    "map-reduce": (*_LAUNCHED, "streaming", "config-class"),
    "pig": (*_LAUNCHED, "script", "param", "argument"),
    "hive": (*_LAUNCHED, "script", "query", "param", "argument"),
    "sqoop": (*_LAUNCHED, "command", "arg"),
    "git": (*SHARED, "prepare", "git-uri", "branch", "key-path", "destination-uri"),
    "email": ("to", "cc", "bcc", "subject", "body", "content_type", "attachment"),
    "ssh": ("host", "command", "args", "arg", "capture-output"),
}
# Their programs can start jobs that would outlive them.
ON_YARN = ("map-reduce", "pig", "hive", "hive2", "sqoop", "distcp", "spark", "java", "shell")
WITH_COUNTERS = ("map-reduce", "sqoop")
NEEDED = {
    "spark": ("jar",),
    "shell": ("exec",),
    "java": ("main-class",),
    "sub-workflow": ("app-path",),
    "hive2": ("jdbc-url",),
    "pig": ("script",),
    "git": ("git-uri", "destination-uri"),
    "email": ("to", "subject", "body"),
    "ssh": ("host", "command"),
}
