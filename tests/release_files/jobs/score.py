"""spark-submit jobs/score.py --workingPath DIR; --help lists the other flags."""

from groupcheck.steps.runner import submit

if __name__ == "__main__":
    submit("score")
