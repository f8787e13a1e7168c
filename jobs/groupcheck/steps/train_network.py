"""A table or a stream to model.safetensors and metrics.json, with the ranks started by TorchDistributor."""

from groupcheck.models.layers import LAYERS
from groupcheck.models.stacks import Stacks
from groupcheck.models.store import load_weights
from groupcheck.network_config import load_network_config
from groupcheck.params import Arguments
from groupcheck.steps.network_dataset import build_dataset
from groupcheck.steps.session import Session
from groupcheck.steps.train import check_engine, distribute
from groupcheck.summary import print_outputs
from groupcheck.training.engines import ENGINES, engine_name
from groupcheck.training.network_plan import NetworkPlan
from groupcheck.training.plan import publish_results


def run(session: Session, arguments: Arguments) -> None:
    config = load_network_config(arguments["config"])
    settings = config.training
    # What can be wrong without the data is refused before Spark starts, and the rest before the ranks do.
    check_engine(settings)
    for kind in {layer.type for network in config.named.values() for layer in network.layers}:
        _ = LAYERS[kind]
    if settings.start_from:
        load_weights(settings.start_from)
    session.will_train(settings)
    if not config.data.stream:
        build_dataset(session, config)
    plan = NetworkPlan.for_dataset(session.work, config)
    network, placement = Stacks(config, plan.transform), session.place(settings)
    ENGINES[engine_name(network, settings, placement.ranks)].check(network, settings, placement.ranks)
    del network
    with session.work.scratch() as staged:
        distribute(plan, placement, staged)
        publish_results(staged, session.work, plan)
    print_outputs(session.work, plan.results)
