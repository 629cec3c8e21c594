"""What a policy is made of: choices, their distributions and noise, and `act` on arrays."""
