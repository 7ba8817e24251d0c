"""The part of nnU-Net's plans that prediction needs.

nnU-Net imports whatever its plans name. Here each such name is one of a fixed list.
"""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from pydantic import ConfigDict

_Resampling = Literal[
    "resample_data_or_seg_to_shape", "resample_torch_fornnunet", "no_resampling_hack"
]
_Options = dict[str, bool | int | float | str | None]
_Norm = Literal[
    "torch.nn.modules.instancenorm.InstanceNorm2d",
    "torch.nn.modules.instancenorm.InstanceNorm3d",
    "torch.nn.modules.batchnorm.BatchNorm2d",
    "torch.nn.modules.batchnorm.BatchNorm3d",
]


@dataclass(frozen=True)
class Layers:
    __pydantic_config__ = ConfigDict(extra="forbid")

    n_stages: int
    features_per_stage: list[int]
    kernel_sizes: list[list[int]]
    strides: list[list[int]]
    n_conv_per_stage_decoder: list[int]
    conv_op: Literal["torch.nn.modules.conv.Conv2d", "torch.nn.modules.conv.Conv3d"]
    conv_bias: bool
    norm_op: _Norm
    norm_op_kwargs: _Options
    nonlin: Literal["torch.nn.LeakyReLU", "torch.nn.ReLU"]
    nonlin_kwargs: _Options
    dropout_op: None
    dropout_op_kwargs: None
    # The plain network has the first, and the residual one the second.
    n_conv_per_stage: list[int] | None = None
    n_blocks_per_stage: list[int] | None = None


@dataclass(frozen=True)
class Architecture:
    network_class_name: Literal[
        "dynamic_network_architectures.architectures.unet.PlainConvUNet",
        "dynamic_network_architectures.architectures.unet.ResidualEncoderUNet",
        "dynamic_network_architectures.architectures.residual_unet.ResidualEncoderUNet",
    ]
    arch_kwargs: Layers

    def build(self, inputs: int, outputs: int) -> Any:
        from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

        # Plans of nnU-Net 2.2 and before are converted to a module that has since moved.
        name = self.network_class_name.replace(".residual_unet.", ".unet.")
        layers = {key: v for key, v in asdict(self.arch_kwargs).items() if v is not None}
        classes = ("conv_op", "norm_op", "nonlin")
        return get_network_from_plans(name, layers, classes, inputs, outputs, False, False)


@dataclass(frozen=True)
class PlannedConfiguration:
    architecture: Architecture
    patch_size: list[int]
    spacing: list[float]
    preprocessor_name: Literal["DefaultPreprocessor"]
    normalization_schemes: list[
        Literal[
            "ZScoreNormalization", "CTNormalization", "NoNormalization", "RescaleTo01Normalization"
        ]
    ]
    use_mask_for_norm: list[bool]
    resampling_fn_data: _Resampling
    resampling_fn_data_kwargs: _Options
    resampling_fn_seg: _Resampling
    resampling_fn_seg_kwargs: _Options
    resampling_fn_probabilities: _Resampling
    resampling_fn_probabilities_kwargs: _Options
    # A cascade needs another model's masks.
    previous_stage: None = None


@dataclass(frozen=True)
class NnUNetPlans:
    """The fields of plans.json under their own names, with only the configuration in use."""

    configuration: PlannedConfiguration
    transpose_forward: list[int]
    transpose_backward: list[int]
    foreground_intensity_properties_per_channel: dict[str, dict[str, float]]
    label_manager: Literal["LabelManager"]

    def managers(self) -> tuple[Any, Any]:
        """nnU-Net's PlansManager and ConfigurationManager."""
        from nnunetv2.utilities.plans_handling import plans_handler

        plans = asdict(self)
        configuration = plans_handler.ConfigurationManager(plans.pop("configuration"))
        return plans_handler.PlansManager(plans), configuration
