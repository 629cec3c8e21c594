"""An RL Zoo entry becomes a spec that means the same, and says where it does not."""

from pathlib import Path

import pytest
from command_line import rlbuf
from workplace import write

from rlbuf.training.spec import yaml_text


@pytest.fixture(autouse=True)
def short_survey(monkeypatch):
    monkeypatch.setattr("rlbuf.training.auto.survey.STEPS", 10)


def convert(text, name="ppo.yml", env="CartPole-v1", *options):
    return rlbuf("init", "--env", env, "--from-zoo", write(name, text), *options)


def converted(*arguments):
    """The settings by their dotted names, and what is listed as not carried over."""
    text = convert(*arguments).ok().out
    spec = yaml_text.parse(text, "out")[0].value
    settings = {f"{name}.{k}": v for name, section in spec.items() for k, v in section.items()}
    return settings, text.partition("\nenv:\n")[0].partition("# Not carried over:")[2]


def holds(settings, wanted):
    assert {name: settings.get(name) for name in wanted} == wanted


def test_qrdqn_keeps_its_quantiles():
    text = "CartPole-v1: {n_timesteps: 100, policy_kwargs: 'dict(n_quantiles=10)'}"
    settings, lost = converted(text, "qrdqn.yml", "CartPole-v1", "--agent", "dqn")
    assert settings["agent.quantiles"] == 10 and "n_quantiles" not in lost


def test_ppo_with_anchors_tags_schedules_and_strings():
    text = """
        Other-v0: &usual
          n_timesteps: !!float 3e4
          learning_rate: lin_7e-4
          n_envs: 5
        Pendulum-v1:
          <<: *usual
          n_envs: 2
          clip_range: lin_0.3
          use_sde: no
          frame_stack: 3
          normalize: "{'norm_obs': True, 'norm_reward': False}"
          policy_kwargs: "dict(log_std_init=-1,\xa0activation_fn=nn.ReLU,
                               net_arch=[dict(pi=[8], vf=[16, 4])])"
    """
    settings, lost = converted(text, "ppo.yml", "Pendulum-v1")
    assert not lost
    holds(settings, {
        "train.steps": 30_000, "env.num_envs": 2, "env.normalize": True,
        "env.wrappers": [{"kind": "FrameStackObservation", "stack_size": 3}],
        "agent.lr": 7e-4, "agent.lr_final": 0, "agent.clip": 0.3, "agent.clip_final": 0,
        "agent.hidden": [8], "agent.critic_hidden": [16, 4], "agent.activation": "relu",
        "agent.scale_rewards": False, "agent.rollout_steps": 2048,
        "agent.std": 0.1839,  # 1 / e, of actions that reach 2
    })  # fmt: skip


@pytest.mark.parametrize(
    ("entry", "every", "rate", "target_every"),
    [
        ("", 4, 0.25, 2500),
        ("n_envs: 2, train_freq: 8, gradient_steps: 2, target_update_interval: 400", 16, 0.125, 50),
        ("train_freq: [100, step], gradient_steps: 50, target_update_interval: 10", 100, 0.5, 50),
        ("train_freq: [1, episode], gradient_steps: -1", 500, 1, 10_000),
    ],
)
def test_dqn_keeps_its_pace_and_moves_its_target_as_often(entry, every, rate, target_every):
    settings, lost = converted(f"default: {{n_timesteps: 1e5, {entry}}}", "dqn.yml")
    assert bool(lost) == ("episode" in entry)
    holds(settings, {
        "train.update_every": every, "train.updates_per_step": rate,
        "agent.target_every": target_every, "agent.double": False, "agent.loss": "huber",
        "agent.lr": 1e-4, "agent.batch_size": 32, "train.warmup_steps": 100,
    })  # fmt: skip


@pytest.mark.parametrize(
    ("name", "entry", "wanted"),
    [
        ("sac", "", {"agent.hidden": [256, 256], "agent.lr": 3e-4, "agent.tune_entropy": True}),
        ("sac", "ent_coef: auto_0.1", {"agent.entropy": 0.1, "agent.tune_entropy": True}),
        ("sac", "ent_coef: 0.2", {"agent.entropy": 0.2, "agent.tune_entropy": False}),
        ("td3", "", {"agent.noise": 0, "agent.hidden": [400, 300], "agent.critics": 2}),
        (
            "ddpg",
            "noise_type: normal, noise_std: 0.3",
            {"agent.noise": 0.3, "agent.noise_decay": 1},
        ),
        ("my-td3", "frame_stack: 2", {"buffer.view": {"kind": "frame_stack", "frames": 2}}),
        (
            "ppo_lstm",
            "policy_kwargs: dict(lstm_hidden_size=8)",
            {"agent.memory": {"kind": "lstm", "size": 8}, "agent.rollout_steps": 128},
        ),
        (
            "sac",
            "replay_buffer_class: HerReplayBuffer, replay_buffer_kwargs: dict(n_sampled_goal=3)",
            {"buffer.view": {"kind": "hindsight", "strategy": "future", "ratio": 0.75}},
        ),
    ],
)
def test_the_files_name_gives_the_algorithm_and_its_defaults(name, entry, wanted):
    holds(converted(f"default: {{{entry}}}", f"{name}.yml", "toy/Goal-v0")[0], wanted)


def test_the_entry_is_the_envs_own_or_another_versions_or_ataris_or_the_default():
    text = """
        default: {n_timesteps: 1}
        CartPole-v0: {n_timesteps: 2}
        atari:
          n_timesteps: 3
          policy: CnnPolicy
          env_wrapper:
            - stable_baselines3.common.atari_wrappers.AtariWrapper: {screen_size: 36}
    """
    assert converted(text, "ppo.yml", "Acrobot-v1")[0]["train.steps"] == 1
    assert "its entry CartPole-v0 is used" in convert(text).ok().err
    settings, lost = converted(text, "ppo.yml", "ALE/Pong-v5")
    holds(settings, {"train.steps": 3, "agent.hidden": [512], "agent.activation": "relu"})
    assert [w["kind"] for w in settings["env.wrappers"]] == ["AtariPreprocessing", "ClipReward"]
    assert "FIRE" in lost


def test_no_string_is_run_and_all_that_is_left_out_is_listed():
    write("mine.py", "open('ran', 'w')\nfrom gymnasium import Wrapper")
    text = r"""
        CartPole-v1:
          n_timesteps: 100
          use_sde: true
          callback: "mine.Callback\nseed: 7"
          normalize: "open('ran', 'w')"
          policy_kwargs: "dict(net_arch=[open('ran', 'w')], activation_fn=nn.GELU, eps=1)"
          env_wrapper:
            - gymnasium.wrappers.common.TimeLimit: {max_episode_steps: 9}
    """
    settings, lost = converted(text)
    assert not Path("ran").exists()
    for name in ("use_sde", "callback", "normalize", "net_arch", "GELU", "eps"):
        assert name in lost
    assert settings["env.wrappers"] == [{"kind": "TimeLimit", "max_episode_steps": 9}]


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ("env_wrapper: mine.Wrapper", "--import mine"),
        ("env_wrapper: [gymnasium.wrappers.Lost]", "gymnasium.wrappers.Lost"),
        ("env_wrapper: [{sb3_contrib.TimeFeatureWrapper: {test_mode: true}}]", "TimeFeature"),
        ("env_wrapper: [{sb3.AtariWrapper: {action_repeat_probability: 0.25}}]", "action_repeat"),
        ("vec_env_wrapper: mine.VecShaping", "mine.VecShaping"),
        ("env_kwargs: \"dict(size=open('ran', 'w'))\"", "size="),
    ],
)
def test_a_part_of_the_task_that_cannot_be_carried_over_is_refused(entry, named):
    write("mine.py", "open('ran', 'w')")
    message = convert(f"default:\n  {entry}").error()
    assert "ppo.yml:2" in message and named in message and not Path("ran").exists()


def test_a_wrapper_is_kept_if_its_package_is_named():
    write("mine.py", "from gymnasium import Wrapper")
    text = "default: {env_wrapper: mine.Wrapper, vec_env_wrapper: sb3.VecMonitor}"
    settings = converted(text, "ppo.yml", "CartPole-v1", "--import", "mine.py")[0]
    assert settings["env.wrappers"] == [{"kind": "mine:Wrapper"}]


def test_the_time_feature_leaves_a_goal_env_its_goals():
    text = """
        default:
          env_wrapper: sb3_contrib.common.wrappers.TimeFeatureWrapper
          env_kwargs: {max_episode_steps: 5}
          replay_buffer_class: HerReplayBuffer
    """
    settings = converted(text, "sac.yml", "toy/Goal-v0")[0]
    assert settings["buffer.view"]["kind"] == "hindsight"
    assert settings["env.wrappers"][0]["kind"] == "TimeAwareObservation"


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        ("a2c", "CartPole-v1", {"kind": "ppo", "epochs": 1, "batch_size": 20, "rollout_steps": 5}),
        ("qrdqn", "CartPole-v1", {"kind": "dqn", "quantiles": 200}),
        ("tqc", "Pendulum-v1", {"kind": "sac", "hidden": [256, 256]}),
        ("trpo", "CartPole-v1", {"kind": "ppo", "entropy": 0.01}),
    ],
)
def test_another_algorithm_becomes_the_nearest_of_ours(name, env, expected):
    settings, _ = converted("default: {n_timesteps: 1e4, n_envs: 4}", f"{name}.yml", env)
    assert {key: settings[f"agent.{key}"] for key in expected} == expected


@pytest.mark.parametrize("name", ["ppo.yml", "sac.yml"])
def test_our_way_to_a_rare_reward_takes_the_place_of_use_sde(name):
    text = "default: {n_timesteps: 2e4, use_sde: true, ent_coef: 0.1}"
    settings, lost = converted(text, name, "MountainCarContinuous-v0")
    assert (settings["agent.kind"], settings["train.warmup_steps"]) == ("sac", 5000)
    assert settings["train.steps"] == 20_000 and "use_sde" in lost


@pytest.mark.parametrize(
    ("text", "name", "reason"),
    [
        ("Acrobot-v1: {}", "ppo.yml", "no entry for CartPole-v1"),
        ("default: {}", "tuned.yml", "Give --agent"),
        ("default: {}", "ppo.py", "will not run"),
        ("default: {}", "sac.yml", "sac needs continuous actions"),
        ("- 1", "ppo.yml", "not an RL Zoo file"),
        ("default: 1", "ppo.yml", "ppo.yml:1: default must be a mapping"),
        ("default:\n  gamma: 2", "ppo.yml", "ppo.yml:2: agent.gamma"),
        ("default:\n  learning_rate: exp_1", "ppo.yml", "ppo.yml:2: learning_rate must be"),
        ("default:\n  train_freq: 0", "dqn.yml", "dqn.yml:2: train_freq must be"),
        ("default: !!python/object/apply:print []", "ppo.yml", "is not allowed"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(text, name, reason):
    assert reason in convert(text, name).error()
