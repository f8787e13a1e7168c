"""Score every group with the current model, repair the groups, and publish the result as `latest`.

Entities keep their ids from the last published run. `publish` fails when too many records were split off or joined,
or the data has drifted, and its log says how to release the run.
"""

from airflow.sdk import DAG, chain

from groupcheck.pipeline import SCORING_STEPS
from groupcheck_airflow.dag_options import dag_options
from groupcheck_airflow.run_tasks import Check, Prune, Publish, Step, WaitForInput

with DAG("groupcheck_audit", doc_md=__doc__, **dag_options("audit")):
    chain(WaitForInput(), Check(), *(Step(step=step) for step in SCORING_STEPS), Publish(), Prune())
