"""The review app, in which a curator answers questions, finds any record, sees why and has the last word.

Start with `app`, which has the routes. `server` runs it alone, and the Airflow plugin mounts it. `workspace` holds what
a request needs: the `index` of one run, which is only a cache, and the data set's decisions, from `curation`.
`standing` says which verdicts hold. The other modules each serve one part of the page, whose scripts are in web/.
"""
