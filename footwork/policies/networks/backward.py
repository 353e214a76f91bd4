"""Backpropagation through an MLP by hand: on small networks, autograd costs as much as the arithmetic."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional

from footwork.policies.networks.actor import Actor
from footwork.policies.networks.layers import ACTIVATIONS, MLP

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


def through_mlp(mlp: MLP, x: Tensor) -> tuple[Tensor, Backward]:
    """Return the output of an MLP without LayerNorm, and its backward pass. Call both with autograd off."""
    saved, (*hidden, (head_weight, head_bias)) = [], mlp.weights_and_biases
    for weight, bias in hidden:
        cast = weight.to(x.dtype)
        before = functional.linear(x, cast, bias.to(x.dtype))
        after = mlp.activation(before)
        saved.append((weight, bias, cast, x, before, after))
        x = after
    features = x.float()

    def backward(grad: Tensor) -> Gradients:
        gradients = {head_weight: grad.T @ features, head_bias: grad.sum(0)}
        above, grad = head_weight.to(x.dtype), grad.to(x.dtype)
        for weight, bias, cast, inputs, before, after in reversed(saved):
            grad = _DERIVATIVES[mlp.activation](grad @ above, before, after)
            gradients[weight], gradients[bias], above = grad.T @ inputs, grad.sum(0), cast
        return gradients

    return functional.linear(features, head_weight, head_bias), backward


def through_actor(actor: Actor, normalized: Tensor, memory: Tensor, ended: Tensor) -> tuple[Tensor, Backward]:
    """Return `actor.unroll`'s output as rows (T * B, outputs), and its backward pass. A GRU uses autograd."""
    if actor.gru is None:
        output, backward = through_mlp(actor.mlp, normalized.flatten(0, 1))
        return output.mul_(actor.gain), lambda grad: backward(actor.gain * grad)
    with torch.enable_grad():
        output = actor.unroll(normalized, memory, ended).flatten(0, 1)
    return output.detach(), lambda grad: autograd(output, actor.parameters(), grad)
