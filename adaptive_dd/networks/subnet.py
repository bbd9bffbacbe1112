"""A subnet: a torch perceptron on its subdomain's own coordinates.

Its parameters travel as one flat float64 array, in the order of torch's `parameters_to_vector`,
so that optimizers, the kernel and the record all share them without copies. torch takes seconds to
load and the default trainer needs none of it, so it is imported where it is used.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.networks.norms import LayerNorms
from adaptive_dd.partition.frame import Frame

if TYPE_CHECKING:
    from torch import nn

BIAS_SPREAD = 0.5
"""Zero biases would make every neuron an odd function, and the first steps nearly singular."""

LAST_GAIN = 0.3


def weight_count(sizes: tuple[int, ...]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


@dataclass(frozen=True, eq=False)
class Subnet:
    """`sizes` runs from the dimension, through the hidden widths, to the number of fields."""

    sizes: tuple[int, ...]
    activation: str
    frame: Frame
    weights: Array

    @classmethod
    def initial(cls, sizes: tuple[int, ...], activation: str, frame: Frame, seed: int) -> "Subnet":
        """Return a subnet with Glorot's initial weights."""
        rng = np.random.default_rng(seed)
        subnet = cls(sizes, activation, frame, np.zeros(weight_count(sizes)))
        for matrix, _ in subnet.layers:
            matrix[:] = rng.normal(0, (2 / sum(matrix.shape)) ** 0.5, matrix.shape)
        for _, bias in subnet.layers[:-1]:
            bias[:] = rng.uniform(-BIAS_SPREAD, BIAS_SPREAD, len(bias))
        subnet.layers[-1][0][:] *= LAST_GAIN
        return subnet

    @cached_property
    def layers(self) -> list[tuple[Array, Array]]:
        """Each layer's matrix (out, in) and bias, as views of `weights`."""
        layers, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            middle, stop = start + inputs * outputs, start + (inputs + 1) * outputs
            matrix = self.weights[start:middle].reshape(outputs, inputs)
            layers.append((matrix, self.weights[middle:stop]))
            start = stop
        return layers

    @property
    def norms(self) -> tuple[LayerNorms, ...]:
        return tuple(LayerNorms.of(np.column_stack(layer)) for layer in self.layers)

    def module(self) -> "nn.Sequential":
        """Return the network as a torch module, from own coordinates to scaled fields."""
        import torch
        from torch import nn

        class Sine(nn.Module):
            def forward(self, inputs: torch.Tensor) -> torch.Tensor:
                return torch.sin(inputs)

        steps: list[nn.Module] = []
        for matrix, bias in self.layers:
            linear = nn.Linear(matrix.shape[1], len(matrix), device="meta")
            linear.weight, linear.bias = (nn.Parameter(torch.tensor(p)) for p in (matrix, bias))
            steps += [linear, Sine() if self.activation == "sine" else nn.Tanh()]
        return nn.Sequential(*steps[:-1])

    def widened(self, width: int, seed: int) -> "Subnet":
        """Return the same function with more neurons, which nothing old listens to yet."""
        sizes = (self.sizes[0], *[width] * (len(self.sizes) - 2), self.sizes[-1])
        wider = Subnet.initial(sizes, self.activation, self.frame, seed)
        wider.layers[-1][0][:] = 0
        for (matrix, bias), (old, old_bias) in zip(wider.layers, self.layers, strict=True):
            matrix[: len(old)] = 0
            matrix[: len(old), : old.shape[1]], bias[: len(old)] = old, old_bias
        return wider

    def reframed(self, frame: Frame) -> "Subnet":
        """Return the same function of position, written for another frame."""
        moved = replace(self, frame=frame, weights=self.weights.copy())
        matrix, bias = moved.layers[0]
        to_old = self.frame.matrix @ frame.inverse
        bias += matrix @ (self.frame.shift - to_old @ frame.shift)
        matrix[:] = matrix @ to_old
        return moved
