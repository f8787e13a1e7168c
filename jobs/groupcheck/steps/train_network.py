"""The step train_network: fit a table or sequence network, and write the model and its metrics."""

from groupcheck.compute.session import Session
from groupcheck.config.flags import Arguments
from groupcheck.models.export import load_weights
from groupcheck.outputs.report.summary import print_outputs
from groupcheck.tabular.config import load_tabular_config
from groupcheck.tabular.dataset import build_dataset
from groupcheck.tabular.layers import LAYERS
from groupcheck.tabular.plan import TabularPlan
from groupcheck.tabular.stacks import Stacks
from groupcheck.training.engine import ENGINES, engine_name
from groupcheck.training.launching import launch
from groupcheck.training.plan import check_engine, publish_results


def run(session: Session, arguments: Arguments) -> None:
    config = load_tabular_config(arguments["config"])
    settings = config.training
    # Mistakes that show without the data are refused before Spark starts, and the others before the ranks start.
    check_engine(settings)
    for kind in {layer.type for network in config.named.values() for layer in network.layers}:
        _ = LAYERS[kind]
    if settings.start_from:
        load_weights(settings.start_from)
    session.backend.will_train(settings)
    if not config.data.stream:
        build_dataset(session, config)
    plan = TabularPlan.for_dataset(session.work, config)
    network, ranks = Stacks(config, plan.transform), session.backend.rank_count(settings)
    ENGINES[engine_name(network, settings, ranks)].check(network, settings, ranks)
    del network
    with session.work.scratch() as staged:
        launch(session, plan, staged)
        publish_results(staged, session.work, plan)
    print_outputs(session.work, plan.results)
