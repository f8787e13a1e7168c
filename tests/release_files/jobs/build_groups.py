"""spark-submit jobs/build_groups.py --config FILE --workingPath DIR; --help lists the other flags."""

from groupcheck.steps.runner import submit

if __name__ == "__main__":
    submit("build_groups")
