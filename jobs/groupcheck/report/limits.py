"""How much the report holds, whatever the size of the data."""

GROUPS = 300
RECORDS = 40  # of a group
ENTITIES = 9  # of a group that is not shown whole
FIELDS = 30
CHARACTERS = 240  # of a value
ITEMS = 12  # of a list
ITEM_CHARACTERS = 60
DRIFT_MEASURES = 100
DRIFT_CHARACTERS = 500  # of a measure's name or message
EPOCHS = 500
GROUP_BYTES = 9_000_000  # all groups together, which keeps the file under 10 MB
