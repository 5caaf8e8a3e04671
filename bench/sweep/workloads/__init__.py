"""How each app is given a problem, timed and checked."""

from bench.sweep.workloads.images import Filter, Stars
from bench.sweep.workloads.matmul import Matmul
from bench.sweep.workloads.nbody import Nbody
from bench.sweep.workloads.own_app import OwnApp
from bench.sweep.workloads.train import Train
from bench.sweep.workloads.workload import Workload

APPS: dict[str, type[Workload]] = {
    "stars": Stars,
    "filter": Filter,
    "matmul": Matmul,
    "nbody": Nbody,
    "train": Train,
}


def workload_of(app: str) -> type[Workload]:
    """An app that is not Starling's own is the path of a user's program."""
    return APPS.get(app, OwnApp)
