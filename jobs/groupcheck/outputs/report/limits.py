"""How much the report holds, whatever the size of the data."""

GROUPS = 300  # and as many joined entities
RECORDS = 40  # per group
ENTITIES = 9  # per group, if the group has more than RECORDS records
# Of the groups, this many places go to each of the closest calls, the largest, and those that labels dispute.
CLOSEST, LARGEST, DISPUTED = 80, 20, 50
OVERSIZED = 20
QUESTIONS = 50  # and as many conflicts
FIELDS = 30
CHARACTERS = 240  # per value
ITEMS = 12  # per list
ITEM_CHARACTERS = 60
DRIFT_MEASURES = 100
DRIFT_CHARACTERS = 500  # per name or message of a drift measure
EPOCHS = 500
QUESTION_BYTES = 500_000
GROUP_BYTES = 8_500_000  # all groups and joined entities together, which keeps the file under 10 MB
