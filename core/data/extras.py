"""Every key of `Steps.extras` and `Batch.extras` that passes from one part to another."""

# Stored with a row
INFO = "info"
"""What the spec keeps of the env's info, by key."""
PROPENSITY = "propensity"
"""The chance, or the density, that the row's action had of being taken."""
CARRY = "memory"
"""The state of the policy's memory, before it saw the row's observation."""
RAW_ACTION = "raw_action"
"""The codes that an on-policy agent drew, before any clipping."""
ENCODED = "state"
"""The observation as the agent saw it, where it holds ids."""

# Written by an on-policy agent's `prepare`
ADVANTAGE, LOG_PROB, VALUE_TARGET = "advantage", "log_prob", "value_target"

# Added by a view, with a value for each step of a sequence
IS_REAL = "mask"
"""Whether it is a step, and not padding."""
LEARNS = "learns"
"""Whether it is learned from, and does not only warm a memory up."""
AHEAD = "ahead"
"""How many steps on its reward and its discount reach."""
OWN_STEP = "own"
"""For each sequence, the place of the row that the sampler drew."""
LOGGED = "steps"
"""A log's items, and what is known of each."""

# Added by a source of batches
CLONED = "cloned"
"""The actions to copy, and each row's weight of doing so."""
IMITATED = "imitated_return"
"""What followed a row of the best past episodes."""

# Added as an agent encodes a batch
ALLOWED, NEXT_ALLOWED = "action_mask", "next_action_mask"
"""The masks of the observation and of the next one, as float32."""
WINDOWS = "windows"
"""Where steps lie among observations that have yet to pass through the memory."""
OUTPUTS = "rlbuf/outputs"
"""From a compiled stretch to `observe`, and never stored: those from which actions were drawn."""
