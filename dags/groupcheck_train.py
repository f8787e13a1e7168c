"""Train a candidate model, and make it the current one if it is no worse on the same held-out groups.

If the candidate is refused, `promote` is skipped and its log gives both models' figures. A promotion starts
`groupcheck_audit`.
"""

from airflow.sdk import DAG, chain

from groupcheck.pipeline import CANDIDATE_STEPS
from groupcheck_airflow.dag_options import dag_options
from groupcheck_airflow.run_tasks import Check, Promote, Prune, Step

with DAG("groupcheck_train", doc_md=__doc__, **dag_options("train")):
    chain(Check(), *(Step(step=step) for step in CANDIDATE_STEPS), Promote(), Prune())
