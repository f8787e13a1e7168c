"""Generating the records of a world's entities, each with the damage that real sources do."""

import random
import string
from typing import Any

from pretraining.entities import Attribute, Attributes, Values, entity_sizes, log_uniform, true_values, unit_of

_EDITS = ("typo", "other", "short", "fewer", "more", "order", "spacing")


class Damage:
    """How one source spoils one field."""

    def __init__(self, chance: random.Random, attribute: Attribute, level: float, filler: Any) -> None:
        self._chance, self._attribute, self._filler = chance, attribute, filler
        self.missing = chance.choice((0, 0, 0.02, 0.1, 0.3, 0.6)) * min(2 * level**0.5, 1)
        self._rate = min(level * log_uniform(chance, 0.3, 3), 0.85)
        self._weights = [chance.random() ** 3 * usual for usual in (3, 1, 1, 1, 1, 0.3, 0.6)]
        self._weights[_EDITS.index("other")] *= chance.random() < 0.5
        # What a shop adds to all its titles.
        self.template = [filler() for _ in range(chance.choice((0, 0, 0, 1, 4)) * bool(attribute.numbered))]
        self._spares_numbers = attribute.numbered and chance.random() < 0.7

    def applied(self, value: Any, values: Values) -> Any:
        chance, rate = self._chance, self._rate
        while value is not None and chance.random() < rate:
            edit, rate = chance.choices(_EDITS, self._weights)[0], rate * 0.6
            if self._attribute.kind == "date" and edit != "other":
                at = chance.choice((3, 6, 9))
                value = f"{value[:at]}{chance.choice('12')}{value[at + 1 :]}"
            elif edit == "other" and (self._attribute.sibling is None or chance.random() < 0.3):
                value = self._attribute.draw({"f0": "", "f1": ""} | {k: v for k, v in values.items() if v})
                value = self._attribute.mention(value) if self._attribute.mention else value
            elif isinstance(value, str):
                value = self._edited(value.split(), edit) or value
        return value

    def _edited(self, words: list[str], edit: str) -> str:
        chance = self._chance
        if not words:
            return ""
        at = chance.randrange(len(words))
        if self._spares_numbers and edit in ("typo", "short") and (not words[at].isalpha() or words[at].isupper()):
            return " ".join(words)  # people take care over a number in a name
        word, cut = words[at], chance.randrange(len(words[at]))
        if edit == "short" and word.isalpha():
            words[at] = word[: chance.choice((1, 3, 4))]
        elif edit == "fewer" and len(words) > 1:
            del words[at : chance.choice((at + 1, len(words)))]
        elif edit == "more" or (edit == "other" and len(words) > 1):
            added = [self._filler() for _ in range(chance.randint(1, max(len(words), 1)))]
            added += [str(chance.randint(1, 300))] * (chance.random() < 0.15)
            words = chance.choice(([*words, *added], [*words, *added], [*added, *words]))
        elif edit == "order":
            words = [*words[at:], *words[:at]]
        elif edit == "spacing":
            words[at : at + 2] = ["".join(words[at : at + 2])] if len(words) > 1 else [word[:cut], word[cut:]]
        else:
            typed = chance.choice(string.digits if word[cut].isdigit() else string.ascii_lowercase)
            middle = chance.choice((typed, typed, "", word[cut] + typed))
            words[at] = word[:cut] + middle + word[cut + 1 :]
        return " ".join(words).strip()


def generated_records(chance: random.Random, count: int, has_twins: bool) -> tuple[dict[str, str], list[Values]]:
    """Return the fields' types, and records that also have their `entity`, `block` and `source`."""
    invent = Attributes(chance)
    attributes, sizes = invent.of_a_world(is_tidy=has_twins), entity_sizes(chance, count)
    level = log_uniform(chance, 0.04, 0.25 if has_twins else 0.6) * (2 if len(attributes) < 3 else 1)
    sources = [
        {name: Damage(chance, attribute, level, invent.vocabulary(5, 500)) for name, attribute in attributes.items()}
        for _ in range(chance.choice((1, min(max(sizes), 5))))
    ]
    texts = [name for name, attribute in attributes.items() if attribute.kind in ("name", "text")]
    confused = chance.sample(texts, 2) if len(texts) > 1 else None
    misplaced, sparse = chance.choice((0, 0, 0.02, 0.1, 0.3)) * bool(confused), chance.choice((0, 0, 0.01, 0.05))
    inherited, repeated = chance.choice((0, 0.2, 0.6, 0.9)), chance.choice((0, 0, 0.2, 0.5))
    has_units = chance.random() < (0.6 if max(sizes) > 25 else 0.25)
    unit_rate = has_units * log_uniform(chance, 0.1, 3)
    changing = {name for name in attributes if chance.random() < (0.7 if name == "f0" else 0.5)}
    # Namesakes may be matched within blocks of one name.
    is_blocked = any(each.mention and each.sibling for each in attributes.values())
    is_blocked &= not attributes["f0"].numbered and chance.random() < 0.6
    records = []
    for entity, (size, whole) in enumerate(
        zip(sizes, true_values(chance, attributes, len(sizes), has_twins), strict=True)
    ):
        units, first_source = [(whole, list[Values]())], chance.randrange(60)
        for number in range(size):
            if number and chance.random() < unit_rate / (unit_rate + number + 1):
                units.append((unit_of(chance, attributes, whole, changing), []))
                truth, versions = units[-1]
            else:
                truth, versions = chance.choices(units, [len(own) + 0.5 for _, own in units])[0]
            # Damage is handed on, so that a large entity has several spellings, each in many records.
            earlier = chance.choice(versions) if versions and chance.random() < inherited else None
            is_repeat, values = earlier and chance.random() < repeated, {}
            damages = sources[(first_source + number) % len(sources)]
            for name, attribute in attributes.items():
                value = attribute.mention(truth[name]) if attribute.mention else (earlier or truth)[name]
                values[name] = value if is_repeat else damages[name].applied(value, truth)
            versions.append(values)
            kept = 0.3 if chance.random() < sparse else 1
            record = {
                name: value for name, value in values.items() if chance.random() < kept * (1 - damages[name].missing)
            }
            if record.get("f0"):
                record["f0"] = " ".join([record["f0"], *damages["f0"].template])
            if confused and chance.random() < misplaced:
                one, other = (record.pop(name, None) for name in confused)
                moved = (other, one) if chance.random() < 0.5 else (" ".join(filter(None, (other, one))) or None, None)
                record |= dict(zip(confused, moved, strict=True))
            source = str((first_source + number) % max(sizes)) if 1 < max(sizes) <= 5 else None
            records.append(record | {"entity": entity, "block": whole["f0"] if is_blocked else "", "source": source})
    return {name: attribute.kind for name, attribute in attributes.items()}, records
