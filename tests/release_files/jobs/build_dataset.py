"""spark-submit jobs/build_dataset.py --workingPath DIR; --help lists the other flags."""

from groupcheck.steps.runner import submit

if __name__ == "__main__":
    submit("build_dataset")
