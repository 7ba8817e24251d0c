"""nnU-Net's own predictor, set up without its results folder."""

import copy
import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import torch
from nnunetv2.inference import export_prediction
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.utilities.label_handling.label_handling import LabelManager
from torch import Tensor, nn

from radnet.arrays import FloatArray
from radnet.segmentation.checkpoints import read_checkpoint, set_weights
from radnet.segmentation.nnunet.results import NnUNetConfig


def load_network(config: NnUNetConfig, path: Path) -> nn.Module:
    adapter, architecture = config.adapter, config.plans.configuration.architecture
    network: nn.Module = architecture.build(len(adapter.channels), len(adapter.tissues))
    checkpoint = read_checkpoint(path)
    set_weights(network, checkpoint.get("network_weights", checkpoint), path)
    return network


def probabilities(
    config: NnUNetConfig,
    networks: Sequence[nn.Module],
    volume: FloatArray,
    spacing: Sequence[float],
    device: torch.device,
) -> FloatArray:
    """Each output's probability, for a (channel, z, y, x) volume with the spacing (z, y, x)."""
    plans, configuration = config.plans.managers()
    labels = _label_manager(len(config.adapter.tissues), config.adapter.exclusive)
    # The predictor prints, and changes this switch for the whole process.
    benchmark = torch.backends.cudnn.benchmark
    try:
        with redirect_stdout(io.StringIO()):
            data, _, properties = DefaultPreprocessor(verbose=False).run_case_npy(
                volume, None, {"spacing": list(spacing)}, plans, configuration, {}
            )
            predictor = nnUNetPredictor(device=device, allow_tqdm=False)
            predictor.configuration_manager, predictor.label_manager = configuration, labels
            predictor.allowed_mirroring_axes = config.mirror_axes or None
            predictor.network = copy.deepcopy(networks[0])
            predictor.list_of_parameters = [network.state_dict() for network in networks]
            logits: Tensor = predictor.predict_logits_from_preprocessed_data(torch.from_numpy(data))
    finally:
        torch.backends.cudnn.benchmark = benchmark
    _, result = export_prediction.convert_predicted_logits_to_segmentation_with_correct_shape(
        logits, plans, configuration, labels, properties, True, torch.get_num_threads()
    )
    return result


def _label_manager(outputs: int, exclusive: bool) -> LabelManager:
    """Placeholder labels, which set only the number of outputs and softmax or sigmoid."""
    if exclusive:
        return LabelManager({"background": 0} | {str(n): n for n in range(1, outputs)}, None)
    values = list(range(1, outputs + 1))
    return LabelManager({"background": 0} | {str(n): (n, n) for n in values}, values)
