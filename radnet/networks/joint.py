"""The network of `model=dnn`."""

import torch
from torch import Tensor, nn

from radnet.arrays import FloatArray
from radnet.networks.cnn import EMBEDDING, LesionCnn

# The Euclidean norm of a typical row of the table after scaling.
_ROW_NORM = 4.0


class JointNetwork(nn.Module):
    """Class scores from the table's columns and, if there is a CNN, its embedding of the lesion.

    A linear path beside the hidden layer lets it fall back on logistic regression, which is hard
    to beat on a few hundred patients.
    """

    centre: Tensor
    scale: Tensor

    def __init__(
        self, columns: int, cnn: LesionCnn | None, classes: int, hidden: int, dropout: float
    ) -> None:
        super().__init__()
        self.columns, self.cnn = columns, cnn
        inputs = columns + (EMBEDDING if cnn else 0)
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("scale", torch.ones(columns))
        self.drop = nn.Dropout(dropout)
        self.linear = nn.Linear(inputs, classes)
        self.hidden = nn.Linear(inputs, hidden)
        # Captum's DeepLIFT needs the activation to be a module, and has a rule for ELU.
        self.activation = nn.ELU()
        self.output = nn.Linear(hidden, classes, bias=False)
        nn.init.zeros_(self.linear.weight)

    @torch.no_grad()
    def start_from(self, table: FloatArray, prior: FloatArray, factors: FloatArray) -> None:
        """Set the input scaling and the prior logits. `factors` scale the total variance to 1."""
        self.centre.copy_(torch.from_numpy(table.mean(axis=0)))
        self.scale.copy_(torch.from_numpy(_ROW_NORM * factors))
        self.linear.bias.copy_(torch.from_numpy(prior))

    @torch.no_grad()
    def ignore_cnn(self, table_only: "JointNetwork") -> None:
        """Take the weights of a network that has no CNN, and so give the embedding none."""
        weights = table_only.state_dict()
        for name in ("linear.weight", "hidden.weight"):
            weights[name] = nn.functional.pad(weights[name], (0, EMBEDDING))
        self.load_state_dict(self.state_dict() | weights)

    @property
    def ignores_cnn(self) -> bool:
        return not any(one.weight[:, self.columns :].any() for one in (self.linear, self.hidden))

    def embed(self, table: Tensor, crops: Tensor | None = None) -> Tensor:
        return table[:, :0] if self.cnn is None or crops is None else self.cnn.embed(crops)

    def forward(self, table: Tensor, embedding: Tensor) -> Tensor:
        joined = self.drop(torch.cat([(table - self.centre) * self.scale, embedding / 2], dim=1))
        return self.linear(joined) + self.output(self.drop(self.activation(self.hidden(joined))))

    def squared_weights(self) -> Tensor:
        layers = (self.linear, self.hidden, self.output)
        return torch.stack([layer.weight.square().sum() for layer in layers]).sum()


class Committee(nn.ModuleList):
    """An ensemble that averages logits. Its input is the table, then each member's embedding."""

    def forward(self, inputs: Tensor) -> Tensor:
        each = []
        for index, network in enumerate(self):
            assert isinstance(network, JointNetwork)
            start = network.columns + index * EMBEDDING
            each.append(network(inputs[:, : network.columns], inputs[:, start : start + EMBEDDING]))
        return torch.stack(each).mean(dim=0)
