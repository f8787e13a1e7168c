"""spark-submit jobs/evaluate.py --workingPath DIR --against FILE; --help lists the other flags."""

from groupcheck.steps.runner import submit

if __name__ == "__main__":
    submit("evaluate")
