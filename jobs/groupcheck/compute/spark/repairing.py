"""The whole repair of scored groups: split, join and obey the verdicts. Training and evaluating use it too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.group_dataset import PARTITION_RECORDS
from groupcheck.compute.spark.joins import trees
from groupcheck.compute.spark.joins.comparisons import StoredComparisons
from groupcheck.compute.spark.joins.members import members_of, with_information
from groupcheck.compute.spark.joins.suitors import Wanted, suitor_rows
from groupcheck.compute.spark.session import Session
from groupcheck.compute.spark.verdicts import NOTHING_TOUCHED, Binder, Touched
from groupcheck.config import Config, parse_config
from groupcheck.features.state import FeatureState
from groupcheck.models.file import ModelFile
from groupcheck.resolve.entities import REPAIRED_SCHEMA, repair_rows
from groupcheck.resolve.joining import NO_JOINS, bolder
from groupcheck.resolve.verdicts import NO_VERDICTS, Settled
from groupcheck.store import schemas
from groupcheck.store.formats import Stored
from groupcheck.store.outputs import GROUPS, KNOWLEDGE, OVERSIZED


class Repaired(NamedTuple):
    entities: DataFrame  # schemas.ENTITIES, each named by its smallest record id
    splits: DataFrame  # REPAIRED_SCHEMA
    edges: DataFrame | None  # trees.EDGES; None with neither `merge` nor verdicts
    choices: DataFrame | None = None  # trees.CHOICES, if a join network ran
    touched: Touched = NOTHING_TOUCHED


@dataclass(frozen=True)
class Repairer:
    """Repairs the groups of one working path."""

    session: Session
    scratch: tables.Scratch
    built: Stored  # the manifest of groups/
    config: Config
    comparisons: StoredComparisons | None = None  # if the next run may reuse them

    @classmethod
    def of(cls, session: Session, scratch: tables.Scratch, comparisons: StoredComparisons | None = None) -> "Repairer":
        built = session.work.manifest(GROUPS)
        return cls(session, scratch, built, parse_config(built["config"], session.work.path(GROUPS)), comparisons)

    @property
    def groups(self) -> DataFrame:
        return self._read(GROUPS.name, schemas.GROUPS)

    @property
    def labels(self) -> DataFrame:
        facts = self._read(KNOWLEDGE.name, schemas.KNOWLEDGE).where(F.col("other_id").isNull())
        return facts.select("record_id", "label", "entity_size")

    def bolder_cut(self, cut: float, model: ModelFile | None, join_cut: float) -> float:
        """The cut at which the groups are to be split."""
        joiner = self._joiner(model, join_cut)
        return self.cut_before_joining(cut, joiner) if joiner else cut

    def repair(
        self,
        splits: DataFrame,
        model: ModelFile | None,
        join_cut: float,
        use_labels: bool = True,
        verdicts: Settled = NO_VERDICTS,
    ) -> Repaired:
        """`splits` is a stored table of REPAIRED_SCHEMA. `model` is needed only for its join network."""
        entities = entities_of(self.groups, splits)
        if self.built.get("oversizedGroups"):
            entities = kept_whole(entities, self._read(OVERSIZED, schemas.OVERSIZED))
        if not (self.config.merge or verdicts.standing):
            return Repaired(entities, splits, None)

        entities = self.scratch.keep(entities)
        edges, choices = self._joins(entities, self._joiner(model, join_cut), join_cut, use_labels)
        # From the records, as a working path of format version 1 or 2 has no table of knowledge.
        labels = tables.checked_records(self.session.spark, self.session.work.root, {}).select("record_id", "label")
        binder = Binder(verdicts, entities, labels, edges)
        edges = binder.with_verdicts(edges)
        partitions = self.session.partitions(self.built["records"], PARTITION_RECORDS)
        entities = trees.joined(entities, edges, self.scratch, partitions)
        entities, moves = binder.with_records_moved(entities, self.scratch)
        return Repaired(entities, splits, edges.unionByName(moves), choices, binder.touched)

    def _joiner(self, model: ModelFile | None, join_cut: float) -> ModelFile | None:
        return model if self.config.merge and model and model.join and join_cut < NO_JOINS else None

    def _joins(
        self, clustered: DataFrame, joiner: ModelFile | None, join_cut: float, use_labels: bool
    ) -> tuple[DataFrame, DataFrame | None]:
        """Return the trees.EDGES that the labels and the network make, and the network's trees.CHOICES."""
        if not self.config.merge:
            return tables.from_rows(self.session.spark, [], trees.EDGES), None
        features = joiner.features.with_encoders_of(self.config) if joiner else None
        members = self.members(clustered, features, use_labels)
        edges, choices = trees.joins_by_labels(members), None
        if joiner and features:
            suitors = self.suitors(members, features, lambda cluster: cluster["labelled"] == 0)
            choices = self.scratch.keep(trees.choices_of_model(suitors, joiner, join_cut))
            edges = edges.unionByName(trees.without_chains(choices.where("is_made").select(trees.EDGES.names)))
        return self.scratch.keep(edges), choices

    def cut_before_joining(self, cut: float, model: ModelFile) -> float:
        """Split more boldly only if joins can put the parts back. Across values of merge.within, that takes links."""
        is_final = model.is_self_taught or (self.config.within and model.features.evidence == "groups")
        return cut if is_final else bolder(cut)

    def members(self, clustered: DataFrame, features: FeatureState | None, use_labels: bool = True) -> DataFrame:
        """Store the table of spark.joins.members. Oversized groups stay as they are, and so are not in it."""
        root = self.session.work.root
        records = tables.checked_records(self.session.spark, root, self.config.field_types, bool(self.config.within))
        if features and features.marks_bridges:
            records = with_information(records, features)
        labels = self.labels if use_labels else self.labels.limit(0)
        return self.scratch.keep(
            members_of(tables.within_limits(clustered, root, self.built), records, labels, features)
        )

    def suitors(self, members: DataFrame, features: FeatureState, wanted: Wanted) -> DataFrame:
        links = tables.strong_and_weak_links(self.session.spark, self.session.work.root, self.built)
        return suitor_rows(members, links, features, wanted, self.built["records"], self.scratch, self.comparisons)

    def _read(self, name: str, schema: pa.Schema) -> DataFrame:
        return tables.read(self.session.spark, self.session.work.path(name), schema)


def repair_groups(
    pair_scores: DataFrame, cut: float, bolder_cut: float | None = None, votes: pa.Table | None = None
) -> DataFrame:
    shared = pair_scores.sparkSession.sparkContext.broadcast(votes)

    def repair(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (repair_rows(rows, cut, bolder_cut, shared.value) for rows in batches)

    return pair_scores.mapInArrow(repair, tables.for_spark(REPAIRED_SCHEMA))


def entities_of(groups: DataFrame, repaired: DataFrame) -> DataFrame:
    """Give every record its entity. A record that is alone in its group is an entity by itself, with a fit of 1."""
    found = groups.join(repaired.select(F.inline("records")), "record_id", "left").fillna({"fit": 1.0})
    return found.withColumns({name: F.coalesce(name, "record_id") for name in ("entity_id", "whole_id")})


def kept_whole(entities: DataFrame, oversized: DataFrame) -> DataFrame:
    """Make each oversized group one entity. Its records were not compared, so their fit is null."""
    names = entities.join(oversized, "group_id").groupBy("group_id").agg(F.min("record_id").alias("whole"))
    changed = {"entity_id": F.coalesce("whole", "entity_id"), "fit": F.when(F.col("whole").isNull(), F.col("fit"))}
    return entities.join(names, "group_id", "left").withColumns(changed).drop("whole")
