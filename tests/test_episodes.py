import torch

from metarl.episodes import EpisodeBatch


def batch(successes):
    steps = torch.zeros(1, 2, 1)
    lengths, terminated = torch.tensor([2]), torch.tensor([False])
    return EpisodeBatch.from_padded(steps, steps, steps[..., 0], lengths, terminated, successes)


def test_joined_batches_keep_successes_that_only_some_of_them_mention():
    silent, succeeded = batch(None), batch(torch.tensor([[False, True]]))
    assert EpisodeBatch.concatenate(silent, succeeded).successes.tolist() == [False, True]
    assert EpisodeBatch.concatenate(silent, silent).successes is None
