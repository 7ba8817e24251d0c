"""Starting a network from another study's weights, whose channels and tissues may differ."""

import copy

import torch
from safetensors.torch import load_file

from radnet.cohort.protocol import Protocol
from radnet.networks.segmentation import SegmentationNetwork
from radnet.segmentation.unet.stored import StoredUNet

# With so many training cases, the old and the new weights count equally.
_EQUAL_AT = 4


@torch.no_grad()
def copy_weights(
    start: StoredUNet, fold: int, network: SegmentationNetwork, protocol: Protocol
) -> None:
    """A channel that the weights do not know starts with no effect.

    With other tissues, every region starts as the whole lesion.
    """
    theirs, ours = load_file(start.member(fold).path), network.state_dict()
    count, tissues = len(start.config.channels), start.config.tissues
    pairs = _matching_channels(start.config.channels, protocol)
    same = tuple(protocol.labels) == tissues
    regions = [level * same for level in range(len(protocol.labels))]
    for name, own in ours.items():
        layer = name.rpartition(".")[0]
        if layer in network.first_layers:
            # The inputs are the channels, and then again for each reflection or window.
            inputs = own.zero_().unflatten(1, (-1, network.channels))
            for here, there in pairs.items():
                inputs[:, :, here] = theirs[name].unflatten(1, (-1, count))[:, :, there]
        elif name.startswith("window."):
            own[list(pairs)] = theirs[name][list(pairs.values())]
        elif layer in network.heads:
            own.copy_(theirs[name][regions])
        elif name == "refiner.from_coarse.weight":
            # Its inputs are the regions' logits, and then the features.
            own.zero_()[:, len(regions) :] = theirs[name][:, len(tissues) :]
            kept = len(tissues) if same else 1
            own[:, :kept] = theirs[name][:, :kept]
        else:
            own.copy_(theirs[name])


@torch.no_grad()
def mix_with_start(
    start: StoredUNet, fold: int, network: SegmentationNetwork, protocol: Protocol, cases: int
) -> None:
    """Average the weights with those that they started from, which few cases make them forget.

    Wortsman et al. (2022) found this more robust than either.
    """
    copy_weights(start, fold, first := copy.deepcopy(network), protocol)
    for new, old in zip(network.state_dict().values(), first.state_dict().values(), strict=True):
        if new.is_floating_point():
            new.lerp_(old, _EQUAL_AT / (_EQUAL_AT + cases))


def _matching_channels(theirs: dict[str, str], protocol: Protocol) -> dict[int, int]:
    """Our channels' places among theirs: by name, or else the first free one of that modality."""
    known, pairs = list(theirs.items()), {}
    for here, channel in enumerate(protocol.channels.items()):
        if channel in known:
            pairs[here] = known.index(channel)
    for here, modality in enumerate(protocol.channels.values()):
        free = [
            n for n, (_, kind) in enumerate(known) if kind == modality and n not in pairs.values()
        ]
        if here not in pairs and free:
            pairs[here] = free[0]
    return pairs
