"""The Python names and parameters that the user docs of 0.2.0 give in tables and prose."""

import inspect
import pkgutil

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import load_env_creator
from released_files import unpack
from workplace import workplace  # noqa: F401

import rlbuf.envs  # noqa: F401
from rlbuf.agents import DQN, Settings
from rlbuf.buffers import Buffer, Sampler
from rlbuf.training import load_policy, register, train

# `a` may be given by position or by name, `_` by position, and `a=` by name.
NAMES = {
    "rlbuf.buffers": """
        Buffer(capacity,sampler,n_step,gamma,seed,view=,storage=,directory=,dtypes=)
        Buffer.add(_,obs,action,reward,next_obs,terminated,truncated,stream,extras=)
        Buffer.extend(_,obs,action,reward,next_obs,terminated,truncated,stream,extras=)
        Buffer.add_step(_,obs,action,reward,next_obs,terminated,truncated,info,autoreset)
        Buffer.cut(_,stream) Buffer.sample(_,_,beta=) Buffer.epoch(_,_) Buffer.get(_,ids)
        Buffer.steps(_) Buffer.update(_,ids,errors) Buffer.probabilities(_) Buffer.clear(_)
        Buffer.annotate(_,advantage=) Buffer.save(_,path) Buffer.load(path,view=) Batch Steps
        Prioritized(alpha=,beta=,beta_final=,eps=,initial=) SumTree(capacity)
        Sequence(length) FrameStack(frames) History(length,table)
        Hindsight(strategy,ratio,compute_reward,compute_terminated)
        Sampler.start(_) Sampler.add(_,_) Sampler.update(_,_,_) Sampler.draw(_,_,_)
        Sampler.state(_) Sampler.restore(_,_) Sampler.uses_errors Sampler.follows_links
    """,
    "rlbuf.agents": """
        Agent.network(_,outputs,extra_inputs,hidden) Agent.optimizer(_,_,_) Agent.normal(_,_,_)
        Agent.tensors(_,batch) Agent.greedy(_,_) Agent.takes_sequences StateEncoder
        regression_loss(_,_,_) with_cloning(_,_,_,_)
        Settings.default_sampler Settings.on_file Settings.uses_cloning
    """,
    "rlbuf.training": """
        train(spec,env_fn,callbacks,out=,name=,changes=,overwrite=,stop_after=,trust=)
        evaluate(checkpoint,env_fn,episodes=,seed=,changes=,trust=,stochastic=,record=)
        estimate(policy,data,changes=,stochastic=,gamma=,trust=)
        load_policy(checkpoint,trust=,device=,changes=) InputError RunError
        Callback.on_log(_,_) Callback.on_validation(_,_,_) Callback.on_eval(_,_,_)
        Callback.on_checkpoint(_,_,_) Purpose.VALIDATE Purpose.TEST Task.unused Task.Settings.paths
        Schedule.sample(_) Schedule.store(_,_) Schedule.cut(_,_) Schedule.acts_at_random(_,_)
        Schedule.check(_)
    """,
    "rlbuf_cli": """
        Worker(task_size,low=,high=,seed=,sampler=,capacity=,warmup=,normalize=,lr=)
        Worker.load(_,seat=)
    """,
}
ENVS = {
    "BlindCliffwalk-v0": "n",
    "BitFlip-v0": "bits",
    "Knapsack-v0": "items",
    "TaskMarket-v0": "preset tasks skills payoff learners rivals",
    "Precoding-v0": "antennas users snr_db channel k_factor reward mismatch",
    "SlateSession-v1": "log reading user_features item_features held_out slate_size history steps "
    "patience action_mode weights",
}


def assert_takes(function, parameters):
    """Raises TypeError unless every call that the docs allow suits the function."""
    names, signature = [name for name in parameters.split(",") if name], inspect.signature(function)
    ordered = [name for name in names if not name.endswith("=")]
    for count in range(ordered.count("_"), len(ordered) + 1):
        named = {name.rstrip("="): name.rstrip("=") for name in names[count:]}
        given = signature.bind(*ordered[:count], **named).arguments
        assert all(given[name] == name for name in ordered if name != "_")


@pytest.mark.parametrize("package", NAMES)
def test_documented_names_take_their_documented_arguments(package):
    for entry in NAMES[package].split():
        name, is_called, parameters = entry.rstrip(")").partition("(")
        found = pkgutil.resolve_name(f"{package}:{name}")
        if is_called:
            assert_takes(found, parameters)


@pytest.mark.parametrize("env", ENVS)
def test_an_env_takes_its_documented_settings(env):
    creator = load_env_creator(gym.spec(f"rlbuf/{env}").entry_point)
    assert set(ENVS[env].split()) <= inspect.signature(creator).parameters.keys()


def test_a_buffer_and_its_batches_have_their_documented_attributes():
    buffer = Buffer(4)
    buffer.add([0.0], 0, 0.0, [1.0])
    assert (len(buffer), list(buffer.ids), buffer.dropped_updates) == (1, [0], 0)
    assert isinstance(buffer.sampler, Sampler)
    names = "obs action reward discount next_obs terminated truncated weight ids extras"
    for name in names.split():
        assert hasattr(buffer.sample(1), name)


def test_a_policy_has_its_documented_calls():
    policy = load_policy(unpack("0.2.0", "dqn_lap"))
    for method in (policy, policy.batch):
        assert_takes(method, "obs,mask,stochastic")
    assert_takes(policy.value, "obs,mask")
    assert_takes(policy.reset, "ended")


def test_an_agent_and_a_sampler_are_given_what_the_docs_say():
    seen = []

    @register("looking")
    class Looking(Sampler):
        follows_links = True

        def probabilities(self):
            assert_takes(self.rows.successors, "_,_")
            assert_takes(self.rows.predecessors, "_,_")
            seen.append("sampler")
            return np.full(len(self.rows), 1 / len(self.rows))

    @register("asking")
    class Asking(DQN):
        def build(self):
            super().build()
            assert_takes(self.optimizer(self.network(1)).minimize, "loss,unless=")
            assert isinstance(self.settings, Settings)
            seen.append("agent")

    spec = {"env": "CartPole-v1", "agent": "asking", "buffer": {"sampler": "looking"}}
    train(spec | {"train": {"steps": 4, "warmup_steps": 2}, "eval": {"episodes": 0}})
    assert set(seen) == {"agent", "sampler"}
