"""`groupcheck oozie check` describes one app, or gives a table of all the apps in a folder."""

import os

from groupcheck.errors import InputError
from groupcheck.oozie.app import find_apps
from groupcheck.oozie.app_files import is_app_folder
from groupcheck.oozie.check import describe
from groupcheck.oozie.errors import Refused
from groupcheck.oozie.inventory import Inventory
from groupcheck.oozie.submissions import names_an_app, submissions_of
from groupcheck.oozie.xml.properties import read_properties


def check(folder: str, config: str | None) -> None:
    if not os.path.isdir(folder):
        raise InputError(f"There is no folder {folder}. Give the folder of an app, or one that holds several.")
    if is_app_folder(folder) or (config and names_an_app(config)):
        try:
            _check_app(folder, config)
        finally:
            if not config and len(list(find_apps(folder))) > 1 and (below := Inventory.of(folder, {})).has_others:
                print(f"\nWith the folders below it:\n{below}")
        return
    inventory = Inventory.of(folder, read_properties(config) if config else {})
    print(inventory)
    if inventory.refused:
        raise InputError(f"{inventory.refused} of {len(inventory.rows)} apps cannot run.")


def _check_app(folder: str, config: str | None) -> None:
    """Describe the folder's own job or, if it has none, each job that runs the app."""
    found, problems = submissions_of(folder, config), []
    shown = [each for each in found if each.config is None and each.folder == os.path.abspath(folder)] or found
    if not shown:
        print("No coordinator of the bundle is enabled.")
    for each in shown:
        if each.config:
            print(f"With {each.config}:")
        try:
            print(describe(each.load()), end="\n" if each is shown[-1] else "\n\n")
        except Refused as refusal:
            problems += refusal.problems
    if others := sorted({each.config or f"{each.folder}/bundle.xml" for each in found if each not in shown}):
        print(f"It is also run by: {', '.join(others)}")
    if problems:
        raise Refused(problems)
