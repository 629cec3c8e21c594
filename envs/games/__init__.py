"""Games of several players, by PettingZoo's interface."""
