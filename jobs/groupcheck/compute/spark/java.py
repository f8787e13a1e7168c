"""Checking that the Java that Spark needs is installed.

`make` runs this file before anything is installed, so it imports only the standard library.
"""

import os
import re
import subprocess
import sys

MINIMUM = 17


def problem() -> str | None:
    """Return a message on what to install, or None if Java is fine. Like Spark, look in JAVA_HOME, else on the PATH."""
    home = os.environ.get("JAVA_HOME")
    try:
        answer = subprocess.run([f"{home}/bin/java" if home else "java", "-version"], capture_output=True, text=True)
        version = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    except OSError:
        version = None
    if version and int(version[1]) >= MINIMUM:
        return None
    found = f"Java {version[1]}" if version else "no Java"
    return (
        f"Spark needs Java {MINIMUM} or newer, and {f'JAVA_HOME ({home})' if home else 'the PATH'} has {found}: "
        f"install it with `apt install openjdk-{MINIMUM}-jre-headless` or `brew install openjdk@{MINIMUM}`, "
        "or point JAVA_HOME at it."
    )


if __name__ == "__main__":
    sys.exit(problem())
