from pathlib import Path

import pytest
from command_line import rlbuf, sets
from workplace import write

DDPG = "env: Pendulum-v1\nagent: ddpg\n"
PPO = "env: CartPole-v1\nagent: ppo\n"
ENV = "agent: ddpg\nenv:\n  id: Pendulum-v1\n  "
AGENT = "env: Pendulum-v1\nagent:\n  kind: ddpg\n  "
BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))

# The spec, the line at fault, and what the message must say.
BAD_SPECS = [
    ("- a list", 1, "a spec is a mapping"),
    ("seed: 1", 1, "env is missing"),
    (DDPG + "train: {steps: 5\nseed: 1", 4, "not valid YAML"),
    (DDPG + "train:\n\tsteps: 5", 4, "tab"),
    (DDPG + "seed: !!python/name:os.getpid", 3, "plain data only"),
    (DDPG + "seed: &a [*a]", 3, "alias *a"),
    (DDPG + "seed: " + "[" * 5000, 3, "limit of 32 levels"),
    (BOMB, 15, "limit of 100,000 values"),
    (DDPG + "train:\n  steps: 5\n  steps: 6", 5, "train.steps is given twice (first on line 4)"),
    (DDPG + "train:\n  steps: 1.5", 4, "train.steps must be a whole number, not 1.5"),
    (DDPG + "train: {steps: true}", 3, "train.steps must be a number, not true"),
    (DDPG + "train: {steps: 0}", 3, "at least 1"),
    (DDPG + "train:\n  steps: 10,000", 4, "100_000"),
    (DDPG + "train: {device: gpu}", 3, "cpu, cuda, mps or auto"),
    (DDPG + "train: {device: 'cuda:99'}", 3, "cannot find"),
    (DDPG + "trian: {}", 3, "Did you mean 'train'?"),
    (DDPG + "steps: 5", 3, "Did you mean train.steps?"),
    (DDPG + "buffer: {gamma: 0.9}", 3, "Did you mean agent.gamma?"),
    (AGENT + "gama: 0.9", 4, "agent.gama is not a setting of 'ddpg'. Did you mean 'gamma'?"),
    (AGENT + "learning_rate: 0.1", 4, "Did you mean agent.lr?"),
    (AGENT + "batch_size: 1e13", 4, "agent.batch_size needs over"),
    (f"```yaml\n{DDPG}```", 1, "Remove the ``` lines"),
    (AGENT + "lr: .nan", 4, "finite"),
    (AGENT + "hidden:", 4, "agent.hidden must be a list, not empty"),
    (AGENT + f"hidden: {[1] * 101}", 4, "agent.hidden must be a list of at most 100 items"),
    (AGENT + "hidden: [1e6, 1e6, 1e6]", 4, "more than this machine has"),
    ("env: Pendulum-v1\nagent: dpdg", 2, "Did you mean 'ddpg'?"),
    ("agent: ddpg\nenv: Pendulm-v1", 2, "Did you mean 'Pendulum-v1'?"),
    ("agent: ddpg\nenv: nowhere:Env-v0", 2, "there is no nowhere"),
    (ENV + "import: nowhere.py", 4, "there is no nowhere.py"),
    (ENV + "kwargs: {gravity: 1}", 4, "'gravity'"),
    (ENV + "wrappers: [TimeLimt]", 4, "Did you mean 'TimeLimit'?"),
    (ENV + "wrappers: [TimeLimit]", 4, "max_episode_steps"),
    (ENV + "action_bounds: [1, -1]", 4, "leave no actions"),
    (ENV + "normalize: [speed]", 4, "'speed'"),
    ("env: CartPole-v1\nagent: ddpg", 2, "needs continuous actions"),
    ("env: Pendulum-v1\nagent: dqn", 2, "needs discrete actions"),
    ("env: {id: toy/Spaces-v0, kwargs: {obs: text}}\nagent: ppo", 1, "words is a Text space"),
    (DDPG + "buffer: {capacity: 1e13}", 3, "memory"),
    (DDPG + f"buffer: {{capacity: {10**40}}}", 3, "buffer.capacity"),
    (DDPG + "buffer: {capacity: 1e15, storage: memmap}", 3, "buffer.capacity"),
    (DDPG + "buffer:\n  sampler:\n    kind: pser\n    alfa: 1", 6, "Did you mean 'alpha'?"),
    (DDPG + "buffer:\n  sampler:\n    kind: pser\n    rho: 2", 6, "buffer.sampler.rho"),
    (DDPG + "buffer: {sampler: {alpha: 1}}", 3, "kind is missing"),
    (DDPG + "buffer: {sampler: {kind: top_k, by: advantage}}", 3, "no advantages"),
    (DDPG + "buffer: {view: sequence}", 3, "single transitions"),
    (DDPG + "buffer: {view: hindsight}", 3, "achieved_goal"),
    (DDPG + "buffer: {view: {kind: frame_stack, frames: 1e9}}", 3, "at most 1024"),
    (PPO + "buffer: {sampler: prioritized}", 3, "Use uniform or top_k"),
    (PPO + "buffer: {capacity: 500}", 3, "whose buffer is its rollout"),
    (PPO + "buffer: {view: frame_stack}", 3, "FrameStackObservation"),
    ("env: CartPole-v1\nagent: {kind: ppo, rollout_steps: 1e13}", 2, "Lower it, or env.num_envs"),
]


def refusal(*arguments):
    before = set(Path().iterdir())
    error = rlbuf("train", *arguments).error()
    assert set(Path().iterdir()) == before and "\n" not in error
    return error


@pytest.mark.parametrize(("text", "line", "message"), BAD_SPECS, ids=[bad[2] for bad in BAD_SPECS])
def test_a_bad_spec_gets_one_message_with_its_line_and_leaves_nothing(text, line, message):
    error = refusal(write("run.yaml", text))
    assert error.startswith(f"run.yaml:{line}: ") and message in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (sets("train.steps=1.5"), "--set: train.steps must be a whole number"),
        (sets("train={steps: 1, steps: 2}"), "steps is given twice"),
        (sets("agent.gama=1"), "--set: agent.gama is not a setting"),
        (sets("train.steps"), "KEY=VALUE"),
        (sets("agent.hidden=[1"), "not valid YAML"),
        (sets("agent.kind.x=1"), "has no settings inside it"),
        (["--seed", -1], "--seed: seed must be at least 0"),
        (["--stop-after", "1.5"], "--stop-after must be a whole number"),
    ],
)
def test_a_bad_option_is_blamed_instead_of_the_file(options, message):
    assert message in refusal(write("run.yaml", DDPG), *options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"# nothing\n", "is empty"),
        (bytes(range(256)), "not text"),
        (b"PK\x03\x04", "rlbuf inspect"),
        (b"#" * 1_000_001, "larger than the limit"),
    ],
    ids=["empty", "binary", "zip", "huge"],
)
def test_a_file_that_is_no_spec_is_refused(data, message):
    Path("run.yaml").write_bytes(data)
    assert message in refusal("run.yaml")


def test_a_missing_spec_points_to_init():
    assert "rlbuf init" in refusal("nowhere.yaml") and "rlbuf init" in refusal()
    assert "--resume" in refusal(".")
