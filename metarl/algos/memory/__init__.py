"""Methods that adapt in a policy's memory, and train it by PPO on whole trials."""
