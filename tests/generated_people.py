"""Generated people, a matcher that misses some of their records, and stars of records around a hub."""

import random
from itertools import combinations

FIELDS = {"first": "name", "last": "name", "born": "date", "city": "category", "postcode": "name", "phone": "name"}
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


class People:
    """Each record has its true `person`, which is None for a hub that could be anyone."""

    def __init__(self, count, seed, empty=0.15, typos=0.08):
        self.pick, self.empty, self.typos = random.Random(0), empty, typos  # every seed draws from the same names
        self.records, self.links, self.people = [], [], 0
        self.names = {field: [self._word() for _ in range(size)] for field, size in (("first", 80), ("last", 400))}
        self.names["city"] = [self._word() for _ in range(40)]
        self.pick.seed(f"people {seed}")
        for _ in range(count):
            person = self.person()
            self.linked_records(person, self.pick.choice([1, 1, 2, 3, 4, 6]))
            if self.pick.random() < 0.15:
                self.record(person)

    def _word(self):
        return "".join(self.pick.choices(_SYLLABLES, k=self.pick.randint(3, 4))).title()

    def person(self, **values):
        pick, self.people = self.pick, self.people + 1
        return {
            "person": f"p{self.people}",
            **{field: pick.choice(words) for field, words in self.names.items()},
            "born": f"{pick.randint(1930, 2005)}-{pick.randint(1, 12):02}-{pick.randint(1, 28):02}",
            "postcode": f"P{pick.randrange(10**5):05}",
            "phone": f"T{pick.randrange(10**7):07}",
        } | values

    def add(self, values):
        self.records.append(dict.fromkeys(("person", *FIELDS)) | values | {"id": f"{self.pick.getrandbits(40):010x}"})
        return self.records[-1]["id"]

    def record(self, person):
        values = dict(person)
        for field in FIELDS:
            if (chance := self.pick.random()) < self.empty:
                values[field] = None
            elif chance < self.empty + self.typos and field != "born":
                at = self.pick.randrange(1, len(values[field]))
                values[field] = f"{values[field][:at]}x{values[field][at + 1 :]}"
        return self.add(values)

    def linked_records(self, person, count):
        ids = [self.record(person) for _ in range(count)]
        for (one, a), (other, b) in combinations(enumerate(ids), 2):
            if other == one + 1 or self.pick.random() < 0.6:
                self.links.append((a, b, round(self.pick.uniform(0.6, 0.99), 2)))
        return ids

    def false_star(self, spokes, hubs, held, score, size=1, shared=True):
        """Link hubs that hold only the fields `held` to strangers, of `size` records each. Returns the strangers'."""
        values = {field: value for field, value in self.person().items() if field in held}
        people = [self.linked_records(self.person(**values if shared else {}), size) for _ in range(spokes)]
        centres = [self.add(values) for _ in range(hubs)]
        self.links += [(hub, ids[0], score) for hub in centres for ids in people]
        self.links += [(*pair, score) for pair in combinations(centres, 2)]
        return [record for ids in people for record in ids]

    def true_star(self, spokes, score, held=FIELDS):
        """Link the records of one person to a single one, which holds the fields `held`. Returns them all."""
        person = self.person()
        hub = self.add({field: person[field] for field in ("person", *held)})
        ids = [self.record(person) for _ in range(spokes)]
        self.links += [(hub, record, score) for record in ids]
        return [hub, *ids]
