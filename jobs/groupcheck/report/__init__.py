"""The HTML report, which is one file that needs no network, and the console summary of a run.

Start with `page`, which renders the templates and scripts in this folder. `groups` prepares the groups that the page
shows, `limits` caps its size, and `summary` prints the last lines of a run.
"""
