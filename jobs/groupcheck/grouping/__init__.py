"""From the user's tables to checked records and links, stored by group.

Start with `building`. It reads through `raw_tables`, checks with `records` and `links`, and takes the groups from
`components` or `given_groups`. `by_group` puts all that a group owns in one partition, where the later steps find it.
"""
