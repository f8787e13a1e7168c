"""Generating the entities of a world: which fields they have, their true values, and their families."""

import random
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

_ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"]
Values = dict[str, Any]


class Attribute(NamedTuple):
    kind: str  # the field's type
    draw: Callable[[Values], Any]  # an entity's value, given its earlier ones
    # Each record of a loose entity, such as an author's papers, draws its own value from the entity's.
    mention: Callable[[Any], Any] | None = None
    sibling: Callable[[Any], Any] | None = None  # the near value of a relative, such as the next model of a product
    is_derived: bool = False
    numbered: Callable[[str], str] | None = None  # makes the value one of a series, unless it has a number already
    of_a_unit: Callable[[str], str] | None = None  # the value of a part of the entity, such as a department


def log_uniform(chance: random.Random, low: float, high: float) -> float:
    return low * (high / low) ** chance.random()


@cache
def _all_words() -> list[str]:
    chance = random.Random(0)
    onsets, endings = [*"bcdfghjklmnprstvwz", "br", "ch", "st", "tr", "sh", "gr"], ["", "", "", *"nrlstm"]
    syllables = [onset + vowel + ending for onset in onsets for vowel in "aeiou" for ending in endings]
    return sorted({"".join(chance.choices(syllables, k=chance.choice((1, 2, 2, 2, 3, 3)))) for _ in range(80_000)})


class Attributes:
    """Each method invents one attribute. How many values it has, and how evenly they are spread, is drawn anew."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance

    def vocabulary(self, fewest: int, most: int) -> Callable[[], str]:
        words = self.chance.sample(_all_words(), round(log_uniform(self.chance, fewest, most)))
        power = self.chance.uniform(0.3, 1.1)
        weights = list(accumulate((rank + 2) ** -power for rank in range(len(words))))
        return lambda: self.chance.choices(words, cum_weights=weights)[0]

    def word(self, fewest: int = 40, most: int = 8000) -> Attribute:
        draw = self.vocabulary(fewest, most)
        return Attribute(self.chance.choice(("name", "name", "name", "text", "category")), lambda _: draw())

    def category(self) -> Attribute:
        return self.word(2, 60)._replace(kind="category")

    def code(self) -> Attribute:
        chance = self.chance
        pattern = chance.choice(("99", "9999", "99999", "aa9 9aa", "999 999 9999", "99999999", "a9999", "999-9999"))

        def fresh() -> str:
            return "".join(chance.choice({"9": "0123456789", "a": "abcdefghkmn"}.get(sign, sign)) for sign in pattern)

        pool = [fresh() for _ in range(round(log_uniform(chance, 30, 3000)))] if chance.random() < 0.5 else None
        return Attribute(
            chance.choice(("name", "name", "category")), lambda _: chance.choice(pool) if pool else fresh()
        )

    def date(self) -> Attribute:
        chance, years, rounded = self.chance, self.chance.choice((5, 30, 80)), self.chance.choice((0, 0, 0.3))

        def draw(_: Values) -> str:
            month, day = (1, 1) if chance.random() < rounded else (chance.randint(1, 12), chance.randint(1, 28))
            return f"{2000 - chance.randrange(years)}-{month:02}-{day:02}"

        return Attribute(chance.choice(("date", "date", "name")), draw)

    def number(self) -> Attribute:
        chance = self.chance
        mean, spread, digits = chance.choice(((2000, 8, 0), (50, 3, 4), (50, 1, 2), (300, 120, 2), (10, 3, 0)))
        noise = spread * chance.choice((0, 0, 0.001, 0.02, 0.2, 0.6))
        return Attribute(
            "number",
            lambda _: chance.gauss(mean, spread),
            lambda value: round(value + chance.gauss(0, noise) * (chance.random() < 0.7), digits),
        )

    def phrase(self, numbered: float | None = None) -> Attribute:
        """The name of a firm, a product or a paper, or an address."""
        chance, rare, common = self.chance, self.vocabulary(100, 20_000), self.vocabulary(5, 200)
        length, share = chance.choice((1, 2, 2, 3, 3, 4, 6, 9)), chance.uniform(0.25, 0.9)
        numbered = chance.choice((0, 0.05, 0.3, 0.9)) if numbered is None else numbered
        style, specifications = chance.choice(("roman", "small", "large", "model", "model")), chance.choice((0, 0, 2))

        def number() -> str:
            if style == "roman":
                return chance.choice(_ROMAN)
            prefix = common()[: chance.randint(1, 3)] if style == "model" else ""
            return f"{prefix}{chance.randint(1, 60 if style == 'small' else 3000)}"

        def draw(_: Values) -> str:
            words = [rare(), *(rare() if chance.random() < share else common() for _ in range(length))]
            del words[chance.randint(max(length // 2, 1), length + 1) :]
            words += [f"{chance.randint(1, 20)}{common()[:2]}" for _ in range(chance.randint(0, specifications))]
            if chance.random() < numbered:
                words.insert(chance.randint(0, len(words)), number())
            return " ".join(words)

        def sibling(value: str) -> str:
            words = value.split()
            numbers = [at for at, word in enumerate(words) if not word.isalpha() or word in _ROMAN]
            if numbers and chance.random() < 0.85:
                at = chance.choice(numbers)
                letters = words[at].rstrip("0123456789") if style == "model" else ""
                words[at] = f"{letters}{chance.randint(1, 3000)}" if letters.isalpha() else number()
            elif chance.random() < 0.5:
                words.append(number() if numbered else rare())
            else:
                words[chance.randrange(len(words))] = rare()
            return " ".join(words)

        def in_a_series(value: str) -> str:
            has_number = any(not word.isalpha() or word in _ROMAN for word in value.split())
            return value if has_number else f"{value} {common()} {number()}"

        def of_a_unit(value: str) -> str:
            added = " ".join(chance.choice((common, common, rare))() for _ in range(chance.randint(1, length + 2)))
            added += f" {chance.randint(1, 300)}" * (chance.random() < 0.3)
            return chance.choice((value, f"{value} {added}", f"{added} {value}", f"{value.split()[0]} {added}"))

        kind = "name" if length < 5 and chance.random() < 0.35 else "text"
        return Attribute(kind, draw, sibling=sibling, numbered=in_a_series, of_a_unit=of_a_unit)

    def listed(self, name: Attribute) -> Attribute:
        """A name amid stock phrases that many entities share, such as a shop's extras or the words for a department."""
        chance, word, has_numbers = self.chance, self.vocabulary(20, 400), self.chance.choice((0, 0.1, 0.3))
        stock = [
            " ".join(
                f"{chance.randint(1, 300)}{word()[:2]}" if chance.random() < has_numbers else word()
                for _ in range(chance.randint(1, 5))
            )
            for _ in range(round(log_uniform(chance, 8, 300)))
        ]
        most, leading = chance.choice((1, 2, 3, 5)), chance.choice((0, 0, 0.4))

        def mention(value: str) -> str:
            for _ in range(chance.randint(0, most)):
                added = stock[int(len(stock) * chance.random() ** 3)]
                value = f"{added} {value}" if chance.random() < leading else f"{value} {added}"
            return value

        return name._replace(kind="text", mention=mention)

    def topic(self) -> Attribute:
        """Words or names of which each record has a few of its entity's own, among others."""
        chance, kind = self.chance, self.chance.choice(("text", "text", "set", "names"))
        word, other = self.vocabulary(300, 30_000), self.vocabulary(100, 3000)
        length = chance.choice((3, 6, 10, 30)) if kind == "text" else chance.choice((2, 4, 6))
        own_share, pool = chance.uniform(0.15, 0.95), round(length * log_uniform(chance, 1, 5))
        item = (lambda: f"{other()} {word()}") if kind == "names" else word

        def mention(own: list[str]) -> Any:
            count = chance.randint(1, 2 * length)
            items = [
                own[int(pool * chance.random() ** 2)] if chance.random() < own_share else item() for _ in range(count)
            ]
            return " ".join(items) if kind == "text" else sorted(set(items))

        def sibling(own: list[str]) -> list[str]:
            return [each if chance.random() < 0.5 else item() for each in own]

        return Attribute(kind, lambda _: [item() for _ in range(pool)], mention, sibling)

    def derived(self, *names: str) -> Attribute:
        """A full name or an e-mail address, which repeats what other fields say."""
        chance, host, is_address = self.chance, self.vocabulary(2, 30), self.chance.random() < 0.5

        def draw(values: Values) -> str:
            parts = [values[name] for name in names]
            return f"{''.join(parts)}{chance.randint(1, 99)}@{host()}.org" if is_address else " ".join(parts)

        return Attribute(chance.choice(("name", "text")), draw, is_derived=True)

    def of_a_world(self, is_tidy: bool) -> dict[str, Attribute]:
        chance = self.chance
        plain = [self.word, self.code, self.code, self.category, self.date, self.phrase, self.number]
        kind = chance.choices(("people", "named things", "texts", "loose"), (3, 2, 0, 0) if is_tidy else (4, 4, 3, 2))[
            0
        ]
        if kind == "people":
            found = {"f0": self.word(40, 1500), "f1": self.word(100, 10_000)}
            found |= {"f2": self.derived("f0", "f1")} if chance.random() < 0.45 else {}
            more = chance.choices(plain, k=chance.randint(1 + 3 * is_tidy, 7))
        elif kind == "named things":
            found, more = (
                {"f0": self.phrase()},
                chance.choices([*plain, self.phrase, self.topic], k=chance.randint(1 + 3 * is_tidy, 6 + 2 * is_tidy)),
            )
        elif kind == "texts":
            found = {"f0": self.phrase(chance.choice((0, 0.9)))}
            more = chance.choices([self.topic, self.number, self.category], k=chance.randint(0, 2))
        else:
            found = {"f0": self.phrase() if chance.random() < 0.35 else self.word(5, 100)}
            more = [*[self.topic] * chance.randint(1, 4), *chance.choices(plain, k=chance.randint(0, 2))]
        if found["f0"].numbered and not is_tidy and chance.random() < (0.7 if kind == "texts" else 0.3):
            found["f0"] = self.listed(found["f0"])
        return found | {f"g{place}": make() for place, make in enumerate(more)}


def entity_sizes(chance: random.Random, records: int) -> list[int]:
    shape = chance.choices(("mostly single", "sources", "small", "heavy-tailed"), (2, 3, 3, 4))[0]
    repeated, sources, cover = log_uniform(chance, 0.02, 0.4), chance.choice((2, 2, 3, 5)), chance.uniform(0.3, 1)
    mean, power, cap = log_uniform(chance, 1.3, 10), chance.uniform(0.5, 1.4), chance.choice((30, 80, 250))
    draw = {
        "mostly single": lambda: 1 + (chance.random() < repeated) * (1 + int(chance.expovariate(1.5))),
        "sources": lambda: 1 + sum(chance.random() < cover for _ in range(sources - 1)),
        "small": lambda: 1 + int(chance.expovariate(1 / mean)),
        "heavy-tailed": lambda: min(int(chance.paretovariate(power)), chance.randint(cap // 2, cap)),
    }[shape]
    sizes: list[int] = []
    while records > 0:
        sizes.append(draw())
        records -= sizes[-1]
    return sizes


def unit_of(chance: random.Random, attributes: dict[str, Attribute], values: Values, changing: set[str]) -> Values:
    """The same entity in another guise: a department, another address, or an author's other subject."""
    unit = dict(values)
    for name, attribute in attributes.items():
        if name == "f0" and attribute.of_a_unit and name in changing:
            unit[name] = attribute.of_a_unit(values[name])
        elif name != "f0" and name in changing and chance.random() < 0.8:
            is_topic = attribute.mention and attribute.sibling
            unit[name] = attribute.sibling(values[name]) if is_topic and attribute.sibling else attribute.draw(unit)
    return unit


def true_values(chance: random.Random, attributes: dict[str, Attribute], count: int, has_twins: bool) -> list[Values]:
    """Some entities are relatives of others, such as twins or branches, and differ from them in only a few fields."""
    own = [name for name, attribute in attributes.items() if not attribute.is_derived]
    related, in_series = chance.choice((0, 0.02, 0.04, 0.08, 0.15, 0.4, 0.7)), chance.choice((0, 0.5, 0.9))
    if not (attributes["f0"].numbered or any(each.mention and each.sibling for each in attributes.values())):
        related = chance.choice((0, 0, 0, 0.005, 0.02, 0.1))  # few people are twins, though many products are
    # For each kind of relative, the fields in which they differ. Their names nearly always do.
    kinds = [
        {name for name in own if chance.random() < (0.9 if name == "f0" else share)} or {"f0"}
        for share in chance.choices((0, 0, 0.2, 0.5, 0.8), k=chance.randint(1, 3))
    ]
    if has_twins:
        related, kinds = log_uniform(chance, 0.02, 0.25), [{"f0"}, {"f0", chance.choice(own)}]
        if chance.random() < 0.6:  # neighbours and households share a place, which may fill most of the fields
            kinds += [{"f0", *chance.sample(own, chance.randint(1, len(own) // 2))} for _ in range(2)]
    entities: list[Values] = []
    for _ in range(count):
        relative = chance.choice(entities[-30:]) if entities and chance.random() < related else None
        differing, values = chance.choice(kinds), Values()
        if relative and (numbered := attributes["f0"].numbered) and chance.random() < in_series:
            relative["f0"] = numbered(relative["f0"])
        for name, attribute in attributes.items():
            if relative is None or attribute.is_derived:
                values[name] = attribute.draw(values)
            elif name not in differing:
                values[name] = relative[name]
            elif attribute.sibling and chance.random() < (0.85 if name == "f0" else 0.3):
                values[name] = attribute.sibling(relative[name])
            else:
                values[name] = attribute.draw(values)
        entities.append(values)
    return entities
