"""rlbuf compare, rlbuf report and rlbuf sweep"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..running import Reply
from .options import Assignments, ClusterAddress, Send, SpecName, TrustNetwork, counting, valued

Jobs = Annotated[int | None, counting("Runs at once. Default: one a core.")]
Folder = Annotated[Path | None, valued("DIR", "Where to write. Default: under runs/.")]


def compare(
    specs: Annotated[
        list[str], Argument(metavar="SPEC...", help="YAML files, or examples' names.")
    ],
    name: Annotated[list[str], Option(help="One of the file's specs, as a variant.")] = [],
    vary: Annotated[list[str], valued("KEY=A,B", "Values to compare. Several make a grid.")] = [],
    seeds: Annotated[int, counting("Runs of each variant.")] = 5,
    assignments: Assignments = [],
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
    trust_network: TrustNetwork = False,
    send: Send = [],
    out: Folder = None,
) -> Reply:
    """Run variants over several seeds, and say which differences are real."""
    from rlbuf.training.studies import study, variants

    from ..terminal import dashboard, results

    if all(Path(spec).is_dir() for spec in specs) and not (vary or assignments):
        return report(list(map(Path, specs)), out)
    where = study.Where(out, jobs, cluster, send, trust_network)
    with dashboard.Dashboard() as shown:
        found = study.compare(variants.grid(specs, name, vary, assignments), seeds, where, shown)
    return Reply(found, results.of_comparison(found), results.status_of(found))


def report(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="Run directories, or folders of them.")
    ],
    out: Folder = None,
) -> Reply:
    """Report as `compare` does, on runs that exist already."""
    from rlbuf.training.studies import study

    from ..terminal import results

    found = study.report(runs, out)
    return Reply(found, results.of_comparison(found), results.status_of(found))


def sweep(
    spec: Annotated[str, Argument(help="A YAML file with a `sweep` section.")],
    name: SpecName = None,
    trials: Annotated[int | None, counting("Short for --set sweep.trials=N.")] = None,
    seeds: Annotated[int | None, counting("Short for --set sweep.seeds=N.")] = None,
    assignments: Assignments = [],
    jobs: Jobs = None,
    cluster: ClusterAddress = None,
    trust_network: TrustNetwork = False,
    send: Send = [],
    out: Folder = None,
) -> Reply:
    """Tune the settings in the spec's sweep.ranges, and confirm the winner on fresh seeds."""
    from rlbuf.training.spec.source import SpecSource, read_changes
    from rlbuf.training.studies import study, variants

    from ..terminal import dashboard, results

    changes, short = read_changes(assignments), {"trials": trials, "seeds": seeds}
    changes += [(("sweep", key), value, f"--{key}") for key, value in short.items() if value]
    source = variants.changed(SpecSource.open(spec, name), changes)
    with dashboard.Dashboard() as shown:
        found = study.sweep(source, study.Where(out, jobs, cluster, send, trust_network), shown)
    return Reply(found, results.of_sweep(found), results.status_of(found))
