"""Backpropagation through an MLP by hand: on small networks, autograd costs as much as the arithmetic."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional

from footwork.policies.networks.actor import Actor
from footwork.policies.networks.layers import ACTIVATIONS, MLP, LayerNorm

Gradients = dict[Tensor, Tensor]
"""A loss's gradient for each parameter that it depends on."""
Backward = Callable[[Tensor], Gradients]
"""Turns a loss's gradient for a network's output into those for its parameters."""

_aten = torch.ops.aten
# From the gradient for an activation's output, its input and its output, to the gradient for its input.
_DERIVATIVES: dict[object, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    ACTIVATIONS["relu"]: lambda grad, x, y: _aten.threshold_backward.grad_input(grad, y, 0, grad_input=grad),
    ACTIVATIONS["elu"]: lambda grad, x, y: _aten.elu_backward.default(grad, 1, 1, 1, False, x),
    ACTIVATIONS["silu"]: lambda grad, x, y: _aten.silu_backward.default(grad, x),
    ACTIVATIONS["tanh"]: lambda grad, x, y: _aten.tanh_backward.default(grad, y),
}


def autograd(output: Tensor, parameters: Iterable[Tensor], grad: Tensor | None = None) -> Gradients:
    """Backpropagate with autograd, from a loss, or from an output and the loss's gradient for it."""
    parameters = list(parameters)
    return dict(zip(parameters, torch.autograd.grad(output, parameters, grad)))


class Pass:
    """A forward pass through an MLP, which keeps what backward passes need. Use it with autograd off."""

    def __init__(self, mlp: MLP, x: Tensor) -> None:
        self._mlp, self._dtype, self._saved = mlp, x.dtype, []
        *hidden, (head_weight, head_bias) = mlp.weights_and_biases
        for (weight, bias), norm in zip(hidden, mlp.norms):
            cast = weight.to(x.dtype)
            before = functional.linear(x, cast, bias.to(x.dtype))
            before, through_norm = _through_norm(norm, before) if norm else (before, None)
            after = mlp.activation(before)
            self._saved.append((weight, bias, cast, x, through_norm, before, after))
            x = after
        self._features = x = x.float() if mlp.float32_head else x
        self._head = head_weight.to(x.dtype)
        self.output = functional.linear(x, self._head, head_bias.to(x.dtype)).float()

    def gradients(self, grad: Tensor) -> Gradients:
        """Turn a loss's gradient for the output into those for the parameters."""
        grad, (weight, bias) = grad.to(self._head.dtype), self._mlp.weights_and_biases[-1]
        gradients = {weight: grad.T @ self._features, bias: grad.sum(0)}
        self._backward(grad, gradients)
        return gradients

    def input_gradient(self, grad: Tensor, columns: slice) -> Tensor:
        """Turn a loss's gradient for the output into that for some columns of the input."""
        grad, first_weight = self._backward(grad, None)
        return (grad @ first_weight[:, columns].contiguous()).float()

    def _backward(self, grad: Tensor, gradients: Gradients | None) -> tuple[Tensor, Tensor]:
        """Fill in the hidden layers' gradients. Return that for the first product, and its weight."""
        above, grad = self._head.to(self._dtype), grad.to(self._dtype)
        for weight, bias, cast, inputs, through_norm, before, after in reversed(self._saved):
            grad, above = _DERIVATIVES[self._mlp.activation](grad @ above, before, after), cast
            if through_norm:
                grad = through_norm(grad, gradients)
            if gradients is not None:
                gradients[weight], gradients[bias] = grad.T @ inputs, grad.sum(0)
        return grad, above


def _through_norm(norm: LayerNorm, x: Tensor) -> tuple[Tensor, Callable[[Tensor, Gradients | None], Tensor]]:
    weight, bias = norm.weight_and_bias_for(x)
    output, mean, inverse_std = torch.native_layer_norm(x, norm.shape, weight, bias, eps=1e-5)

    def backward(grad: Tensor, gradients: Gradients | None) -> Tensor:
        wanted = (True, gradients is not None, gradients is not None)
        grad, *own = _aten.native_layer_norm_backward.default(
            grad, x, norm.shape, mean, inverse_std, weight, bias, wanted
        )
        if gradients is not None:
            gradients[norm.weight.value], gradients[norm.bias.value] = own
        return grad

    return output, backward


def through_mlp(mlp: MLP, x: Tensor) -> tuple[Tensor, Backward]:
    """Return an MLP's output, and its backward pass. Call both with autograd off."""
    forward = Pass(mlp, x)
    return forward.output, forward.gradients


def through_actor(actor: Actor, normalized: Tensor, memory: Tensor, ended: Tensor) -> tuple[Tensor, Backward]:
    """Return `actor.unroll`'s output as rows (T * B, outputs), and its backward pass. A GRU uses autograd."""
    if actor.gru is None:
        output, backward = through_mlp(actor.mlp, normalized.flatten(0, 1))
        return output.mul_(actor.gain), lambda grad: backward(actor.gain * grad)
    with torch.enable_grad():
        output = actor.unroll(normalized, memory, ended).flatten(0, 1)
    return output.detach(), lambda grad: autograd(output, actor.parameters(), grad)
