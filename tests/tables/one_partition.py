"""A job's search for spellings, on rows that are at hand."""

from groupcheck.compute.embedded import Embedded
from groupcheck.compute.job import Job
from groupcheck.compute.stage import View
from groupcheck.grouping import raw_tables

JOB = Job(Embedded(), "it routes no rows, so needs no folder", 1)


def search_in(rows):
    return raw_tables.search_in(JOB, View(lambda: rows))
