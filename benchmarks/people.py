"""Generated people with damaged copies, and the Splink run that links them: python -m benchmarks.people FOLDER"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

FIELDS = {
    **dict.fromkeys(("first_name", "surname", "postcode"), "name"),
    **dict.fromkeys(("birth_place", "gender", "occupation"), "category"),
    "full_name": "text",
    "born": "date",
}
_SYLLABLES = [first + second for first in "bdfghjklmnprstvz" for second in "aeiou"]
_LETTERS = list("abcdefghijklmnopqrstuvwxyz")
_MOST_COPIES, _TYPOS, _GAPS = 18, 0.15, 0.2
_LEAST_SCORE = 0.2


def write_people(folder: Path, count: int, seed: int = 0) -> pd.Series:
    """Write records.parquet and a config for the links that `match` will add. Returns each record's person."""
    random = np.random.default_rng(seed)
    person = np.arange(count).repeat(random.integers(1, _MOST_COPIES + 1, count))[:count]
    people = person[-1] + 1

    def words(kinds: int, syllables: int) -> np.ndarray:
        """A few are common, and most are rare."""
        known = np.array(list(map("".join, random.choice(_SYLLABLES, (kinds + 20, syllables)))), object)
        return known[(len(known) * random.random(people) ** 3).astype(int)]

    days = np.datetime64("1900-01-01") + random.integers(1, 40_000, people)
    values = {
        "first_name": words(people // 10, 3),
        "surname": words(people, 4),
        "postcode": words(5 * people, 2) + " " + random.integers(1, 99, people).astype(str),
        "birth_place": words(people // 20, 4),
        "gender": random.choice(["f", "m"], people),
        "occupation": words(300, 4),
        "born": days.astype(str),
    }
    records = pd.DataFrame(values, dtype=object).iloc[person].reset_index(drop=True)
    for name in ("first_name", "surname", "postcode"):
        rows = np.flatnonzero(random.random(count) < _TYPOS)
        typos = zip(
            records[name][rows], random.integers(1, 6, len(rows)), random.choice(_LETTERS, len(rows)), strict=True
        )
        records.loc[rows, name] = [text[:at] + letter + text[at + 1 :] for text, at, letter in typos]
    records = records.mask(random.random(records.shape) < _GAPS)
    records["full_name"] = (records.first_name.fillna("") + " " + records.surname.fillna("")).str.strip()
    records["unique_id"] = [f"{number:016x}" for number in random.integers(2**63, size=count)]
    folder.mkdir(parents=True)
    records.sample(frac=1, random_state=seed).to_parquet(folder / "records.parquet", index=False)
    links = {"path": "links.parquet", "source": "unique_id_l", "target": "unique_id_r", "score": "match_probability"}
    config = {"records": {"path": "records.parquet", "id": "unique_id"}, "links": links, "fields": FIELDS, "merge": {}}
    (folder / "config.json").write_text(json.dumps(config))
    return pd.Series(person, records.unique_id)


def match(folder: Path) -> None:
    """Train Splink on DuckDB with no labels, and write its links and its clusters."""
    import splink.comparison_library as compare
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    blocks = [("first_name", "surname"), ("surname", "born"), ("first_name", "born")]
    blocks += [("postcode", "first_name"), ("postcode", "surname"), ("born", "birth_place")]
    settings = SettingsCreator(
        link_type="dedupe_only",
        blocking_rules_to_generate_predictions=[block_on(*columns) for columns in blocks],
        comparisons=[
            *map(compare.NameComparison, ("first_name", "surname")),
            compare.DateOfBirthComparison("born", input_is_string=True),
            compare.LevenshteinAtThresholds("postcode"),
            *(
                compare.ExactMatch(name).configure(term_frequency_adjustments=True)
                for name in ("birth_place", "occupation")
            ),
        ],
    )
    linker = Linker(DuckDBAPI().register(pd.read_parquet(folder / "records.parquet")), settings, log_level="ERROR")
    linker.training.estimate_probability_two_random_records_match(
        [block_on("first_name", "surname", "born")], recall=0.3
    )
    linker.training.estimate_u_using_random_sampling(max_pairs=5e6, seed=1)
    for rule in block_on("first_name", "surname"), block_on("born"):
        linker.training.estimate_parameters_using_expectation_maximisation(rule)
    links = linker.inference.predict(threshold_match_probability=_LEAST_SCORE)
    links.as_duckdbpyrelation().select("unique_id_l, unique_id_r, match_probability").to_parquet(
        f"{folder}/links.parquet"
    )
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(links, _LEAST_SCORE)
    clusters.as_duckdbpyrelation().select("unique_id, cluster_id").to_parquet(f"{folder}/clusters.parquet")


if __name__ == "__main__":
    match(Path(sys.argv[1]))
