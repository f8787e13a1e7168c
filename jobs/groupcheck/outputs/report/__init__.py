"""The HTML report, which is one file that needs no network, and the console summary of a run.

Start with `page`, which renders the templates and scripts in this folder. `groups` prepares the groups that the page
shows, with their `titles` and the `reasons` for their splits. The review app uses those too, and the scripts in
drawing/. `limits` caps the page's size, and `summary` prints the last lines of a run.
"""
