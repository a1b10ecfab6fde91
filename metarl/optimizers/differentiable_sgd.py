"""Gradient descent that can itself be differentiated."""

from collections.abc import Mapping

from torch import Tensor, nn

from metarl.parameters import Parameters, update_module_params


class DifferentiableSGD:
    """SGD whose new parameters stay connected to the old ones.

    `lr` is one rate, or a tensor of rates for each parameter name. `step` changes the module, and
    `descend` is the same step as a pure function.
    """

    def __init__(self, module: nn.Module, lr: float | Mapping[str, Tensor] = 1e-3) -> None:
        self.module = module
        self.lr = lr

    def descend(
        self, parameters: Mapping[str, Tensor], gradients: Mapping[str, Tensor | None]
    ) -> Parameters:
        """θ − lr·g. A parameter without a gradient stays as it is."""
        updated = dict(parameters)
        for name, gradient in gradients.items():
            if gradient is not None:
                rate = self.lr[name] if isinstance(self.lr, Mapping) else self.lr
                updated[name] = parameters[name] - rate * gradient
        return updated

    def step(self) -> None:
        """Replace the module's parameters, after `loss.backward(create_graph=True)`."""
        parameters = dict(self.module.named_parameters())
        updated = self.descend(parameters, {name: p.grad for name, p in parameters.items()})
        for tensor in updated.values():
            if tensor.requires_grad:
                tensor.retain_grad()  # not a leaf, so the next step would find no gradient
        update_module_params(self.module, updated)

    def zero_grad(self) -> None:
        # Dropped, not zeroed in place: the graph of a step still holds these tensors.
        for parameter in self.module.parameters():
            parameter.grad = None
