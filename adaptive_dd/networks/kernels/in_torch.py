"""A subnet's jets and their derivatives in plain torch, which also runs on a GPU."""

import numpy as np
import torch

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.networks.channels import Channels
from adaptive_dd.networks.kernels.backends import CHUNK
from adaptive_dd.networks.subnet import Subnet


class Torch:
    """The same arithmetic in torch, on any device. Jets here are (channel, point, neuron)."""

    def __init__(self, device: str = "cpu") -> None:
        if device != "cpu" and not torch.cuda.is_available():
            raise InputError(f"device `{device}`: torch finds no CUDA device here")
        self._device = device
        self.chunk = 4 * CHUNK if device == "cpu" else 64 * CHUNK

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, device=self._device)

    def _chunks(self, count: int) -> list[slice]:
        return [slice(start, start + self.chunk) for start in range(0, max(count, 1), self.chunk)]

    def _forward(
        self, subnet: Subnet, channels: Channels, points: Array, backward: bool
    ) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """Return each layer's input jets and its output jets before the activation."""
        start = np.zeros((len(channels), *points.shape))
        start[0] = subnet.frame.to_own(points)
        for channel in np.flatnonzero(channels.axes >= 0):
            start[channel] = subnet.frame.matrix[:, channels.axes[channel]]
        inputs, outputs = [self._tensor(start).requires_grad_(backward)], list[torch.Tensor]()
        for matrix, bias in subnet.layers:
            if outputs:
                inputs.append(activated(outputs[-1], channels, subnet.activation))
            outputs.append(inputs[-1] @ self._tensor(matrix).T)
            outputs[-1][0] += self._tensor(bias)
        return inputs, outputs

    def _backward(
        self, subnet: Subnet, channels: Channels, points: Array, partials: Array, each: str
    ) -> torch.Tensor:
        """Points are independent, so one backward pass gives every point's cotangents."""
        inputs, outputs = self._forward(subnet, channels, points, backward=True)
        last = self._tensor(partials).reshape(subnet.sizes[-1], len(channels), -1).permute(1, 2, 0)
        parts = []
        for layer, cotangent in zip(
            inputs, torch.autograd.grad(outputs[-1], outputs, last), strict=True
        ):
            parts.append(
                torch.einsum(f"cno,cni->oi{each}", cotangent, layer.detach()).flatten(0, 1)
            )
            parts.append(torch.einsum(f"no->o{each}", cotangent[0]))
        return torch.cat(parts)

    def jets(self, subnet: Subnet, channels: Channels, points: Array) -> Array:
        parts = [
            self._forward(subnet, channels, points[rows], backward=False)[1][-1]
            for rows in self._chunks(len(points))
        ]
        return torch.cat(parts, dim=1).permute(2, 0, 1).flatten(0, 1).cpu().numpy()

    def jacobian(self, subnet: Subnet, channels: Channels, points: Array, partials: Array) -> Array:
        return self._backward(subnet, channels, points, partials, "n").cpu().numpy()

    def pullback(self, subnet: Subnet, channels: Channels, points: Array, partials: Array) -> Array:
        parts = [
            self._backward(subnet, channels, points[rows], partials[:, rows], "")
            for rows in self._chunks(len(points))
        ]
        return torch.stack(parts).sum(dim=0).cpu().numpy()

    def add_gram(
        self, subnet: Subnet, channels: Channels, points: Array, partials: Array, matrix: Array
    ) -> Array:
        jacobian = self._backward(subnet, channels, points, partials, "n")
        matrix += (jacobian @ jacobian.T).cpu().numpy()
        return jacobian.cpu().numpy()


def activated(z: torch.Tensor, channels: Channels, activation: str) -> torch.Tensor:
    if activation == "sine":
        value, slope = torch.sin(z[0]), torch.cos(z[0])
        higher = [lambda: -value, lambda: -slope, lambda: value]
    else:
        value = torch.tanh(z[0])
        slope = 1 - value**2
        higher = [
            lambda: -2 * value * slope,
            lambda: slope * (6 * value**2 - 2),
            lambda: slope * value * (16 - 24 * value**2),
        ]
    order = max(map(sum, channels.orders))
    derivatives = [value, slope, *(make() for make in higher[: max(order - 1, 0)])]
    parts, results = z.unbind(), {0: value}
    for channel, count, k, *factors in channels.composition.tolist():
        term = derivatives[k] if count == 1 else count * derivatives[k]
        for factor in factors[:k]:
            term = term * parts[factor]
        results[channel] = results[channel] + term if channel in results else term
    return torch.stack(list(results.values()))
