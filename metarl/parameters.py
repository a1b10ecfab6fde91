"""Moving parameters and gradients between modules, flat vectors and processes."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

Parameters = dict[str, Tensor]


def update_module_params(module: nn.Module, named: Mapping[str, Tensor]) -> None:
    """Put tensors into `module` by dotted name, graph and all. Tied parameters stay tied."""
    current = dict(module.named_parameters(remove_duplicate=False))
    for name, tensor in named.items():
        if name not in current:
            raise KeyError(f"no parameter {name!r}; the module has: {', '.join(current)}")
        if tensor.shape != current[name].shape:
            raise ValueError(
                f"{name!r} has shape {tuple(current[name].shape)}, not {tuple(tensor.shape)}"
            )
    replacements = {id(current[name]): tensor for name, tensor in named.items()}
    for name, old in current.items():
        if id(old) in replacements:
            owner, _, attribute = name.rpartition(".")
            # setattr accepts leaves only, and would cut an inner step's graph.
            module.get_submodule(owner)._parameters[attribute] = replacements[id(old)]  # type: ignore[assignment]


def as_leaves(parameters: Parameters) -> Parameters:
    """The same values, as the start of a new graph."""
    return {name: theta.detach().requires_grad_() for name, theta in parameters.items()}


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    """One (P,) vector."""
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def unflatten(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Cut a (P,) vector into the shapes of `like`."""
    sizes = [tensor.numel() for tensor in like]
    if flat.shape != (sum(sizes),):
        raise ValueError(f"expected a vector of {sum(sizes)} values, not {tuple(flat.shape)}")
    return [part.view(tensor.shape) for part, tensor in zip(flat.split(sizes), like, strict=True)]


@torch.no_grad()
def assign_flat(parameters: Sequence[Tensor], flat: Tensor) -> None:
    for parameter, value in zip(parameters, unflatten(flat, parameters), strict=True):
        parameter.copy_(value)


def get_flat_params_from(model: nn.Module) -> Tensor:
    """A detached (P,) copy of the parameters."""
    return flatten(model.parameters()).detach()


def set_flat_params_to(model: nn.Module, flat: Tensor) -> None:
    """Copy a (P,) vector into the parameters."""
    assign_flat(list(model.parameters()), flat)


def get_flat_grad_from(params: Iterable[Tensor]) -> Tensor:
    """The (P,) vector of `.grad`s, with zeros where there is none."""
    return flatten(torch.zeros_like(p) if p.grad is None else p.grad for p in params)


def compute_flat_grad(
    output: Tensor,
    inputs: Iterable[Tensor],
    filter_input_ids: Collection[int] = (),
    retain_graph: bool = False,
    create_graph: bool = False,
) -> Tensor:
    """∂output/∂inputs as (P,), with zeros for unused inputs and those at the filtered positions."""
    inputs = list(inputs)
    wanted = [i for i, x in enumerate(inputs) if x.requires_grad and i not in filter_input_ids]
    found: dict[int, Tensor] = {}
    if wanted and output.requires_grad:
        gradients = torch.autograd.grad(
            output,
            [inputs[i] for i in wanted],
            retain_graph=retain_graph or create_graph,
            create_graph=create_graph,
            allow_unused=True,
        )
        found = {i: g for i, g in zip(wanted, gradients, strict=True) if g is not None}
    return flatten(found[i] if i in found else torch.zeros_like(x) for i, x in enumerate(inputs))


def get_gradients(*nets: nn.Module, grads_to_cpu: bool = False) -> list[Tensor | np.ndarray | None]:
    """A copy of each parameter's gradient, or None; as NumPy arrays if `grads_to_cpu`."""

    def export(gradient: Tensor) -> Tensor | np.ndarray:
        copy = gradient.detach().clone()
        return copy.cpu().numpy() if grads_to_cpu else copy

    return [None if p.grad is None else export(p.grad) for net in nets for p in net.parameters()]


def set_gradients(
    *nets: nn.Module, gradients: Sequence[Tensor | np.ndarray | None], device: torch.device | str
) -> None:
    """Set the gradients that `get_gradients` returned."""
    parameters = [p for net in nets for p in net.parameters()]
    if len(gradients) != len(parameters):
        raise ValueError(f"got {len(gradients)} gradients for {len(parameters)} parameters")
    for parameter, gradient in zip(parameters, gradients, strict=True):
        if gradient is not None:
            gradient = torch.as_tensor(gradient).detach().to(device, parameter.dtype, copy=True)
        parameter.grad = gradient


def to_device(device: torch.device | str, *tensors: Tensor) -> list[Tensor]:
    return [tensor.to(device) for tensor in tensors]
