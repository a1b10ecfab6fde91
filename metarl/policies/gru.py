"""`nn.GRU`'s maths in NumPy. On a CPU, torch spends most of its time between the small steps.

Gates come in torch's order, as the first axis: reset, update, candidate.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def run_gru(gru: nn.GRU, inputs: Tensor, first: Tensor) -> Tensor:
    """The (K, T, H) states after (K, T, H) inputs, from the (K, H) `first`."""
    if inputs.device.type != "cpu" or torch.compiler.is_exporting():
        return gru(inputs, first[None].contiguous())[0]
    return _Sequence.apply(inputs, first, *gru.parameters())


class Cell:
    """From the two weights and two biases of a GRU whose input is as wide as its state."""

    def __init__(self, *parameters: Tensor) -> None:
        size = parameters[0].shape[1]
        arrays = [x.detach().numpy().reshape(3, size, -1) for x in parameters]
        self.weights = arrays[:2]
        self._forward = [np.ascontiguousarray(x.swapaxes(1, 2)) for x in arrays]

    def step(self, inputs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, ...]:
        """(K, H) each. Returns the next state, the (3, K, H) gates, and what the reset let in."""
        input_weight, state_weight, input_bias, state_bias = self._forward
        gates, recurrent = inputs @ input_weight, state @ state_weight
        gates += input_bias
        recurrent += state_bias
        sigmoids, candidate = gates[:2], gates[2]
        sigmoids += recurrent[:2]
        np.exp(np.negative(sigmoids, out=sigmoids), out=sigmoids)
        sigmoids += 1
        np.reciprocal(sigmoids, out=sigmoids)
        candidate += (admitted := gates[0] * recurrent[2])
        np.tanh(candidate, out=candidate)
        return candidate + gates[1] * (state - candidate), gates, admitted


class _Sequence(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")
    def forward(context: Any, inputs: Tensor, first: Tensor, *parameters: Tensor) -> Tensor:
        cell, rows = Cell(*parameters), np.ascontiguousarray(inputs.numpy().swapaxes(0, 1))
        states, steps = np.empty((len(rows) + 1, *first.shape), rows.dtype), []
        states[0] = first.numpy()
        for time, row in enumerate(rows):
            states[time + 1], *gates = cell.step(row, states[time])
            if any(context.needs_input_grad):
                steps.append(gates)
        context.kept = cell, rows, states, steps
        return torch.from_numpy(states[1:]).transpose(0, 1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    @np.errstate(all="ignore")
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        cell, rows, states, steps = context.kept
        (input_weight, state_weight), size = cell.weights, rows.shape[-1]
        # Of the gates' sums: the candidate's input part, reset, update, the candidate's state part.
        sums, carried = np.empty((4, *rows.shape), rows.dtype), np.zeros_like(states[0])
        from_above = gradient.numpy().swapaxes(0, 1)
        for time in reversed(range(len(rows))):
            (reset, update, candidate), admitted = steps[time]
            carried += from_above[time]
            kept = carried * update
            renewed, now = carried - kept, sums[:, time]
            np.multiply(renewed, 1 - candidate * candidate, out=now[0])
            np.multiply(now[0], reset, out=now[3])
            np.multiply(now[0] - now[3], admitted, out=now[1])
            np.multiply(renewed, states[time + 1] - candidate, out=now[2])
            for share in now[1:] @ state_weight:
                kept += share
            carried = kept
        sums, order = sums.reshape(4, -1, size), [1, 2, 0]
        totals = np.ones(sums.shape[1], sums.dtype) @ sums
        of_inputs: Any = sum(sums[i] @ w for i, w in zip(order, input_weight, strict=True))
        gradients = (
            of_inputs.reshape(rows.shape).swapaxes(0, 1),
            carried,
            (sums[:3].swapaxes(1, 2) @ rows.reshape(-1, size))[order].reshape(-1, size),
            (sums[1:].swapaxes(1, 2) @ states[:-1].reshape(-1, size)).reshape(-1, size),
            totals[order].ravel(),
            totals[1:].ravel(),
        )
        return tuple(map(torch.from_numpy, gradients))
