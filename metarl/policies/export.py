"""A policy as a file that runs with torch alone."""

import copy
import os
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from metarl.policies.base import Policy


class _Stateful(nn.Module):
    initial_state: Tensor

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy
        size = policy.view.state_size + policy.recurrent_size
        self.register_buffer("initial_state", torch.zeros(1, size, dtype=torch.float64))

    def forward(self, observations: Tensor, rewards: Tensor, state: Tensor) -> Any:
        return self.policy.respond(observations, rewards, state, lambda actions: actions.mode())


class _Stateless(_Stateful):
    def forward(self, observations: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(observations, observations[:, 0], observations[:, :0].double())[0]


def export_policy(policy: Policy, path: str | os.PathLike[str]) -> None:
    """Write the map from (N, D) observations to deterministic, unclipped actions, view included.

    `torch.export.load(path).module()` reads it. Where the policy observes rewards or has a state,
    the map is from (observations, the (N,) last rewards, state) to (actions, state), and an episode
    starts from the module's (1, S) `initial_state`.
    """
    policy = copy.deepcopy(policy.changed()).cpu().requires_grad_(False)
    is_stateful = policy.observes_rewards or policy.view.state_size
    module = (_Stateful if is_stateful else _Stateless)(policy)
    like = next(policy.parameters())
    example = [like.new_zeros(2, policy.view.source.observation_size)]
    if is_stateful:
        example += [like.new_zeros(2), module.initial_state.repeat(2, 1)]
    rows = [{0: torch.export.Dim("rows", min=1)}] * len(example)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a GRU's internals
        _save(torch.export.export(module, tuple(example), dynamic_shapes=tuple(rows)), path)


def _save(program: torch.export.ExportedProgram, path: str | os.PathLike[str]) -> None:
    for node in list(program.graph.nodes):
        node.meta.pop("stack_trace", None)  # it would carry this machine's paths into the file
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            program.graph.erase_node(node)  # inputs of any precision will do
    with open(path, "wb") as file:
        torch.export.save(program, file)
