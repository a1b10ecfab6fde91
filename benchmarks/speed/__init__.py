"""Speed and memory beside garage and stock Meta-World. `__main__` describes the method."""
