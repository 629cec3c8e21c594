"""metrics.jsonl: one line for each step at which something was recorded, in order."""

import contextlib
import json
import math
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlbuf.agents import Report
from rlbuf.core.data import State
from rlbuf.core.errors import RunError
from rlbuf.core.notes import note
from rlbuf.envs.collect.episodes import Episode

RECENT_EPISODES = 100
_NEIGHBOURS = 7


def is_whole(path: Path, state: State) -> bool:
    """Whether the file still starts with all that it held when this state was saved."""
    with open(path, "rb") as file:
        start = file.read(state["bytes"])
    return len(start) == state["bytes"] and start[-1:] in b"\n" and b"\0" not in start


class Metrics:
    def __init__(self, file: IO[bytes], listener: Callable[[dict[str, Any]], None]) -> None:
        self._file, self._listener = file, listener
        self._line: dict[str, Any] | None = None  # more may yet be recorded at its step
        self.loss_sums: dict[str, list[float]] = {}  # (sum, count) since they were last logged
        self.episodes = 0
        self.recent_returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._recent_successes: deque[bool] = deque(maxlen=RECENT_EPISODES)
        self._rare_variance = 0.0
        self.latest: dict[str, Any] = {}
        """The last value of every key."""

    def record(self, step: int, updates: int, values: dict[str, Any]) -> None:
        if self._line is not None and self._line["step"] != step:
            self.finish_line()
        self._line = (self._line or {}) | {"step": step, "updates": updates} | values
        self.latest.update(values)

    def finish_line(self) -> None:
        if self._line is not None:
            self._file.write(json.dumps(self._line).encode() + b"\n")
            line, self._line = self._line, None
            self._listener(line)

    def add_episode(self, step: int, updates: int, episode: Episode) -> None:
        self.episodes += 1
        self.recent_returns.append(episode.total_reward)
        if not self.episodes % RECENT_EPISODES:
            self._rare_variance = self.rare_variance()
        values = {f"episode/{key}": value for key, value in episode.info.items()}
        values |= {"episode/return": episode.total_reward, "episode/length": episode.length}
        if "is_success" in episode.info or self._recent_successes:
            successes = self._recent_successes
            successes.append(bool(episode.info.get("is_success")))
            values["episode/success_rate"] = sum(successes) / len(successes)
        self.record(step, updates, values)

    def rare_variance(self) -> float:
        """The most variance that rare outcomes, such as jackpots, have added to recent returns.

        They are far from the median of their neighbours, as a change in the policy is not.
        """
        if len(returns := np.array(self.recent_returns)) < _NEIGHBOURS:
            return self._rare_variance
        windows = sliding_window_view(np.pad(returns, _NEIGHBOURS // 2, "reflect"), _NEIGHBOURS)
        gaps = abs(returns - np.median(windows, 1))
        rare = gaps[gaps > 5 * np.quantile(gaps, 0.75)]
        return max(self._rare_variance, float(rare @ rare / len(gaps)))

    def add_losses(self, report: Report) -> None:
        for name, tensor in report.losses.items():
            loss = tensor.item() if hasattr(tensor, "item") else float(tensor)
            if not math.isfinite(loss):
                raise RunError(
                    f"loss/{name} became {loss}. Try a lower agent.lr, agent.max_grad_norm, "
                    "or smaller rewards."
                )
            total = self.loss_sums.setdefault(name, [0.0, 0])
            total[0] += loss
            total[1] += 1

    def take_losses(self) -> dict[str, float]:
        """Each loss's mean since the last call."""
        sums, self.loss_sums = self.loss_sums, {}
        return {f"loss/{name}": total / count for name, (total, count) in sums.items()}

    def flush(self) -> None:
        self._file.flush()

    def state(self) -> State:
        self.flush()
        return {
            "bytes": self._file.tell(),
            "line": self._line,
            "loss_sums": self.loss_sums,
            "episodes": self.episodes,
            "returns": list(self.recent_returns),
            "successes": list(self._recent_successes),
            "rare_variance": self._rare_variance,
            "latest": self.latest,
        }

    def _mend(self, step: int, updates: int) -> None:
        """Keep the whole lines up to this step, and make sure that there is one."""
        path, kept = Path(self._file.name), []
        for text in path.read_bytes().splitlines():
            with contextlib.suppress(ValueError, KeyError, TypeError):
                if (line := json.loads(text))["step"] <= step:
                    kept.append(line)
        note(f"{path} is cut short or damaged. The run goes on with its {len(kept):,} whole lines.")
        self._file.truncate(0)
        for line in kept or [{"step": step, "updates": updates}]:
            self._file.write(json.dumps(line).encode() + b"\n")
        self.flush()

    def restore(self, state: State, step: int, updates: int) -> None:
        """Lines after the checkpoint go, since the run is about to write them again."""
        if is_whole(Path(self._file.name), state):
            self._file.truncate(state["bytes"])
        else:
            self._mend(step - (state["line"] is not None), updates)
        self._file.seek(0, 2)
        self._line, self.loss_sums = state["line"], state["loss_sums"]
        self.episodes, self.latest = state["episodes"], state["latest"]
        self._rare_variance = state["rare_variance"]
        self.recent_returns.extend(state["returns"])
        self._recent_successes.extend(state["successes"])
