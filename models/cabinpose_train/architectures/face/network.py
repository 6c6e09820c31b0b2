"""Two small convolutional networks, one for an eye and one for the mouth, which export as one graph."""

from collections.abc import Sequence
from typing import override

import torch
from torch import Tensor, nn

from cabinpose.face import layout


class ConvolutionBlock(nn.Module):
    """Convolution, batch normalization and ReLU. The weight is stored as a matrix, which is what Muon optimizes."""

    def __init__(self, input_channels: int, output_channels: int, kernel_size: int, stride: int) -> None:
        super().__init__()
        self._shape, self._stride = (output_channels, input_channels, kernel_size, kernel_size), stride
        fan_in = input_channels * kernel_size**2
        self.weight = nn.Parameter(torch.randn(output_channels, fan_in) / fan_in**0.5)
        self.norm = nn.BatchNorm2d(output_channels)

    @override
    def forward(self, features: Tensor) -> Tensor:
        if self.training and features.shape[1] == 1:
            # A matrix product over unfolded windows. On a CPU, a one-channel convolution takes a fifth of the step.
            side, padded = self._shape[-1], nn.functional.pad(features[:, 0], (1, 1, 1, 1))
            windows = padded.unfold(1, side, self._stride).unfold(2, side, self._stride).flatten(3)
            convolved = (windows @ self.weight.T).permute(0, 3, 1, 2)
        else:
            convolved = nn.functional.conv2d(features, self.weight.view(self._shape), stride=self._stride, padding=1)
        return torch.relu(self.norm(convolved.contiguous(memory_format=torch.channels_last)))  # the faster layout


class PatchNetwork(nn.Module):
    """`layers` lists the channels and stride of each 3x3 convolution after a 4x4 stem of stride 2 and 16 channels."""

    def __init__(
        self, side_px: int, layers: Sequence[tuple[int, int]], condition_count: int, width: int, output_count: int
    ) -> None:
        super().__init__()
        channel_count, side_px = 16, side_px // 2
        blocks = [ConvolutionBlock(1, channel_count, 4, 2)]
        for output_channels, stride in layers:
            blocks.append(ConvolutionBlock(channel_count, output_channels, 3, stride))
            channel_count, side_px = output_channels, (side_px - 1) // stride + 1
        self.trunk = nn.Sequential(*blocks, nn.Flatten())
        self.head = nn.Sequential(
            nn.Linear(channel_count * side_px**2 + condition_count, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, output_count),
        )

    @override
    def forward(self, patches: Tensor, conditions: Tensor | None = None) -> Tensor:
        features = self.trunk(patches)  # (count, 1, side, side) -> (count, features)
        outputs: Tensor = self.head(features if conditions is None else torch.cat([features, conditions], dim=1))
        return outputs


class FaceNetwork(nn.Module):
    def __init__(self, eye_layers: Sequence[tuple[int, int]], mouth_layers: Sequence[tuple[int, int]]) -> None:
        super().__init__()
        self.eye = PatchNetwork(layout.EYE_PATCH_PX, eye_layers, layout.CONDITION_COUNT, 96, layout.EYE_OUTPUT_COUNT)
        self.mouth = PatchNetwork(layout.MOUTH_PATCH_PX, mouth_layers, 0, 32, layout.MOUTH_OUTPUT_COUNT)

    @override
    def forward(self, eye_patches: Tensor, eye_conditions: Tensor, mouth_patches: Tensor) -> tuple[Tensor, Tensor]:
        return self.eye(eye_patches, eye_conditions), self.mouth(mouth_patches)
