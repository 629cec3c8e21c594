"""A call of an exported 64 x 64 policy must take under 5 microseconds.

python benchmarks/c_header.py
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from rlbuf.training import train

MOST_MICROSECONDS = 5
PROGRAM = """
#include <stdio.h>
#include <time.h>
#include "policy.h"

int main(void) {
    float obs[POLICY_OBS_SIZE] = {0}, action[POLICY_ACTION_SIZE];
    clock_t start = clock();
    for (long call = 0; call < 1000000; ++call) {
        policy_act(obs, action);
        obs[call % POLICY_OBS_SIZE] = 0.3f * action[0] + 0.01f * (float)(call % 17);
    }
    printf("%.2f %f", (double)(clock() - start) / CLOCKS_PER_SEC, obs[0]);
}
"""

if __name__ == "__main__":
    slowest = 0.0
    for env, agent in ("CartPole-v1", "ppo"), ("Pendulum-v1", "sac"):
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            train({"env": env, "agent": agent, "train": {"steps": 2000}}, out=Path(folder, "run"))
            Path(folder, "main.c").write_text(PROGRAM)
            for command in (
                [
                    sys.executable,
                    "-m",
                    "rlbuf_cli",
                    "export",
                    "run",
                    "--greedy",
                    "--out",
                    "policy.h",
                ],
                ["cc", "-O2", "main.c", "-lm"],
                ["./a.out"],
            ):
                printed = subprocess.check_output(command, cwd=folder, text=True)
        slowest = max(slowest, microseconds := float(printed.split()[0]))
        print(f"{agent} on {env}: {microseconds} µs")
    sys.exit(slowest >= MOST_MICROSECONDS)
