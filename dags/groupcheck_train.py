"""Build the groups, train a model on the labelled ones, score them all, split the wrong ones and report.

`config` and `workingPath` must be absolute paths that every Airflow worker and Spark executor can reach.
"""

from airflow.sdk import DAG, chain

from groupcheck.pipeline import TRAINING_STEPS
from groupcheck_airflow.step_operator import GroupcheckOperator
from groupcheck_airflow.trigger_form import trigger_form

# --model is for scoring with an earlier model, and this DAG trains its own.
UNUSED = ["model"]

with DAG(
    "groupcheck_train",
    schedule=None,
    max_active_runs=1,
    params=trigger_form(TRAINING_STEPS, leave_out=UNUSED),
    doc_md=__doc__,
    tags=["groupcheck"],
):
    chain(*(GroupcheckOperator(task_id=step, step=step, leave_out=UNUSED) for step in TRAINING_STEPS))
