"""What is said to each tracker's library."""

import os
import re
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from rlbuf.core.errors import dotted

from ..saved.named_files import leaves
from ..spec.sections import Mapped

Line: TypeAlias = dict[str, Any]
UNSENT = [-1, 0]
"""The place before the first line."""


class Order(NamedTuple):
    service: str
    run: Path
    values: Mapped
    """The spec's, with no whole paths."""

    @property
    def settings(self) -> Mapped:
        own: Mapped = self.values["log"][self.service]
        return own | {"name": own["name"] or f"{self.values['name']}-seed{self.values['seed']}"}


class Ending(NamedTuple):
    status: Literal["finished", "paused", "failed", "killed"]
    files: Sequence[Path]
    """Those of the best policy."""


def _figures(line: Line) -> dict[str, float]:
    return {k: float(x) for k, x in line.items() if k != "step" and isinstance(x, int | float)}


class Service:
    """It goes on with the tracked run of this id. Without one, it gives `keep` a new `id`."""

    confirms = True
    """Whether what `send` has returned from is stored."""

    def __init__(self, order: Order, run_id: str | None, keep: Callable[..., None]) -> None:
        raise NotImplementedError

    def send(self, lines: Sequence[Line]) -> None:
        raise NotImplementedError

    def end(self, ending: Ending) -> None:
        raise NotImplementedError


class Wandb(Service):
    confirms = False

    def __init__(self, order: Order, run_id: str | None, keep: Callable[..., None]) -> None:
        import wandb

        keep(id=(run_id := run_id or secrets.token_hex(6)))
        own = order.settings
        own["project"] = own["project"] or os.environ.get("WANDB_PROJECT") or "rlbuf"
        # This process's output, command line and load say nothing of the run.
        quiet = wandb.Settings(console="off", x_disable_meta=True, x_disable_stats=True)
        self._run = wandb.init(id=run_id, resume="allow", settings=quiet, **own)
        self._run.config.update(order.values, allow_val_change=True)
        self._first = self._run.step  # it has all before that

    def send(self, lines: Sequence[Line]) -> None:
        for line in lines:
            if changes := line.get("changes"):
                self._run.config.update({f"now.{k}": x for k, x in changes.items()}, True)
            if line["step"] >= self._first:
                self._run.log(_figures(line), step=line["step"])

    def end(self, ending: Ending) -> None:
        import wandb

        if ending.files:
            policy = wandb.Artifact(f"policy-{self._run.id}", "model")
            for file in ending.files:
                policy.add_file(str(file))
            self._run.log_artifact(policy, aliases=["latest", "best"])
        self._run.finish(int(ending.status in ("failed", "killed")))


class Mlflow(Service):
    def __init__(self, order: Order, run_id: str | None, keep: Callable[..., None]) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        own = order.settings
        self._client = client = MlflowClient(own["tracking_uri"])
        try:
            known = client.get_run(run_id).data.params if run_id else {}
        except Exception as error:
            if getattr(error, "error_code", "") != "RESOURCE_DOES_NOT_EXIST":
                raise
            run_id, known = None, {}  # as in another store
        if run_id is None:
            name = own["experiment"] or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "rlbuf"
            found = client.get_experiment_by_name(name)  # if another makes it first, we try again
            experiment = found.experiment_id if found else client.create_experiment(name)
            tags = own["tags"] | ({"group": own["group"]} if own["group"] else {})
            run_id = client.create_run(experiment, tags=tags, run_name=own["name"]).info.run_id
            keep(id=run_id, sent=UNSENT)
        self._id = run_id
        client.update_run(run_id, "RUNNING", own["name"])
        if not known:
            flat = leaves(order.values, in_lists=False).items()
            given = [Param(self._key(dotted(key)), str(value)[:6000]) for key, value in flat]
            client.log_batch(run_id, params=given)
        client.log_dict(run_id, order.values, "spec.yaml")

    @staticmethod
    def _key(name: str) -> str:
        return re.sub(r"[^\w./ -]+", "_", name)[:250]

    def send(self, lines: Sequence[Line]) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        figures = ((line["step"], *pair) for line in lines for pair in _figures(line).items())
        metrics = [Metric(self._key(key), value, now, step) for step, key, value in figures]
        if metrics:
            self._client.log_batch(self._id, metrics)
        for line in lines:
            for name, value in line.get("changes", {}).items():  # a parameter cannot change
                self._client.set_tag(self._id, self._key(f"now.{name}"), value)

    def end(self, ending: Ending) -> None:
        for file in ending.files:
            self._client.log_artifact(self._id, str(file), "best")
        status = {"finished": "FINISHED", "failed": "FAILED"}.get(ending.status, "KILLED")
        self._client.set_terminated(self._id, status)


SERVICES: dict[str, type[Service]] = {"wandb": Wandb, "mlflow": Mlflow}
