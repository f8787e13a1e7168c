"""Generated input that is full of ties, the same input in another spelling, and entities told apart without ids."""

import random
from collections import Counter, defaultdict
from itertools import combinations, pairwise, product
from typing import NamedTuple

from built_groups import LINKS, RECORDS, write_input
from generated_people import FIELDS, People
from helpers import entities_in, run_cli, write_lines

LABELLED = {"records": RECORDS | {"label": "label"}}
WEAK_LINKS = {"links": LINKS | {"minScore": 0.5}}


class Input(NamedTuple):
    records: list
    links: list
    verdicts: list

    def respelled(self, seed):
        """With other ids, in another order, and with links the other way round. The order of verdicts is their age."""
        pick = random.Random(seed)
        ids = {record["id"]: f"{pick.choice('Ż0a')}{pick.getrandbits(48):x}" for record in self.records}
        records = [record | {"id": ids[record["id"]]} for record in self.records]
        links = [(ids[b], ids[a], score) for a, b, score in self.links]
        verdicts = [(ids[a], ids[b], said) for a, b, said in self.verdicts]
        return Input(pick.sample(records, len(records)), pick.sample(links, len(links)), verdicts)

    def run(self, folder, *flags, **sections):
        """Returns the working path."""
        folder.mkdir()
        if self.verdicts:
            names = "source", "target", "verdict"
            write_lines(folder / "verdicts.jsonl", [dict(zip(names, each, strict=True)) for each in self.verdicts])
            sections["verdicts"] = {"path": "verdicts.jsonl"}
        config = write_input(folder, self.records, self.links, **{"fields": FIELDS, "merge": {}} | sections)
        result = run_cli("run", "--config", config, "--workingPath", folder / "work", *flags)
        assert result.code == 0, result.err
        return folder / "work"

    def entities(self, work):
        """Each entity as the `kinds` of its records."""
        members, kinds = defaultdict(list), self.kinds()
        for record, entity in entities_in(work).items():
            members[entity].append(kinds[record])
        return Counter(tuple(sorted(found)) for found in members.values())

    def kinds(self):
        """Two records are of one kind if no value, link or verdict, however far away, tells them apart."""
        around = defaultdict(list)
        for a, b, said in [*self.links, *((a, b, age) for age, (a, b, _) in enumerate(self.verdicts, 2))]:
            around[a].append((b, said))
            around[b].append((a, said))
        kinds, count = {record["id"]: hash(repr(record | {"id": None})) for record in self.records}, 0
        while count < (count := len(set(kinds.values()))):
            kinds = {
                record: hash((kind, *sorted((kinds[other], said) for other, said in around[record])))
                for record, kind in kinds.items()
            }
        return kinds


def tied_input(seed, count=300, labelled=0.0, verdicts=0, weak_links=0, lands=False):
    """People with copies of their records, stars, and sparse records. `labelled` is the share that have a label."""
    people, pick = People(count, seed, empty=0.3), random.Random(seed)
    for _ in range(count // 4):  # namesakes, welded
        people.links.append((*(people.linked_records(people.person(last="Lee"), 2)[0] for _ in "ab"), 0.6))
    for record in pick.sample(people.records, count):
        ids = [record["id"], *(people.add(record) for _ in range(pick.choice([1, 1, 2, 5])))]
        people.links += [(*ends, 0.9) for ends in pick.choice([[], pairwise(ids), combinations(ids[1:], 2)])]
    for record in pick.sample(people.records, count // 3):
        sparse = {field: record[field] for field in ("person", *pick.sample(sorted(FIELDS), 2))}
        for _ in range(pick.randint(1, 3)):
            other = pick.choice([record, pick.choice(people.records)])["id"]
            people.links += [(people.add(sparse), other, 0.6)] * pick.randrange(2)
    people.false_star(40, 3, ["last"], 0.9)
    people.false_star(3, 2, [], 0.9)
    people.true_star(40, 0.9)
    ids, person = [record["id"] for record in people.records], {each["id"]: each["person"] for each in people.records}
    links = {frozenset((a, b)): (a, b, round(score, 1)) for a, b, score in people.links}
    by_person = sorted(ids, key=lambda record: person[record] or "")
    near = [(by_person[at - pick.randint(1, 3)], by_person[at]) for at in range(len(ids))]
    twins = defaultdict(list)  # a matcher gives equal records the same weak links
    for record in people.records:
        twins[tuple(map(record.get, FIELDS))].append(record["id"])
    equals = {record: alike for alike in twins.values() for record in alike}
    weak = (ends for a, b in pick.sample(near, weak_links) for ends in product(equals[a], equals[b]))
    links = {frozenset(ends): (*ends, 0.3) for ends in weak if ends[0] != ends[1]} | links
    asked = pick.sample([*near, *(link[:2] for link in links.values())], verdicts)
    said = [(a, b, "same" if (person[a] == person[b]) != (pick.random() < 0.2) else "different") for a, b in asked]
    records = [
        {name: record[name] for name in ("id", *FIELDS)}
        | {"label": record["person"] if pick.random() < labelled else None}
        | {"land": pick.choice(["north"] * 8 + ["south", None]) if lands else None}
        for record in people.records
    ]
    return Input(records, list(links.values()), said)
