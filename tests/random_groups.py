"""Random records with a field of each type, and links that hold their groups together."""

import math
from itertools import pairwise

FIELDS = {kind: kind for kind in ("name", "names", "text", "set", "category", "number", "date", "vector")}
WORDS = [f"w{number}" for number in range(30)]


def random_records(pick, sizes):
    makers = {
        "name": lambda: pick.choice(["Ann Lee", "A. Lee", "Lee, Bo", "李", "?"]),
        "names": lambda: pick.sample(["Ann Lee", "A. Lee", "Bo Li", "Cy"], pick.randrange(3)),
        "text": lambda: " ".join(pick.choices(WORDS, k=pick.randrange(8))),
        "set": lambda: pick.sample(WORDS, pick.randrange(4)),
        "category": lambda: pick.choice(["A+", "A-"]),
        "number": lambda: str(pick.choice([0, -3, 1e308, math.inf, 1999])),
        "date": lambda: pick.choice(["1990-01-02", "1990", "1861-91-09", "soon"]),
        "vector": lambda: pick.choice([[0, 0], [1, 2], [3e30, -1]]),
    }
    return [
        {"id": f"{pick.getrandbits(40):x}", "group": f"g{group}"}
        | {name: make() if pick.random() < 0.8 else None for name, make in makers.items()}
        for group, size in enumerate(sizes)
        for _ in range(size)
    ]


def random_links(pick, records):
    links = {}
    for group in sorted({record["group"] for record in records}):
        ids = [record["id"] for record in records if record["group"] == group]
        for pair in [*pairwise(ids), *(pick.sample(ids, 2) for _ in range(2 * len(ids)))]:
            links[tuple(sorted(pair))] = round(pick.random(), 1)
    return [(a, b, score) for (a, b), score in links.items()]
