"""The recognizer: a shallow 2-D stem, then residual convolutions along the width."""

import torch
from torch import Tensor, nn

from training.alphabet import ALPHABET, decompose_character

HEIGHT = 32
STRIDE = 4
MARGIN = 4
MIN_WIDTH = 16
CHANNELS = 192
DILATIONS = ((1, 1), (2, 1), (4, 2), (6, 1))


def normalize_contrast(image: Tensor) -> Tensor:
    """Normalize each image [N, 1, HEIGHT, W] to zero mean, unit variance and light text.

    The result is the same for an image and its negative.
    """
    axes = (2, 3)
    centered = image - image.mean(axes, keepdim=True)
    # The variance floor prevents amplifying the noise of an empty crop into strokes.
    scaled = centered / ((centered * centered).mean(axes, keepdim=True) + 4e-4).sqrt()
    # The foreground is the less frequent intensity (skewness), and is absent from the top and
    # bottom rows.
    skew = (scaled * scaled * scaled).mean(axes, keepdim=True)
    border = scaled[:, :, :: HEIGHT - 1].mean(axes, keepdim=True)
    return scaled * torch.sign(skew - border)


def add_relu(convolution: nn.Conv2d) -> nn.Sequential:
    """Apply Kaiming initialization to `convolution`, and append a ReLU."""
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.ReLU(inplace=True))


def create_horizontal_conv(dilation: int) -> nn.Conv2d:
    """Create a 1x3 convolution. ONNX Runtime runs it faster as 2-D than as 1-D."""
    return nn.Conv2d(CHANNELS, CHANNELS, (1, 3), padding=(0, dilation), dilation=(1, dilation))


class ResidualBlock(nn.Module):
    """Initialized as the identity, so that the network trains without normalization layers."""

    def __init__(self, first: nn.Conv2d, second: nn.Conv2d) -> None:
        super().__init__()
        self.first, self.second = add_relu(first), second
        for parameter in second.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(features)) + features)


class CompositionalClassifier(nn.Module):
    """A linear layer that adds to a class's weights those of its base letter and marks.

    The rare `ệ` thus shares weights with `e`, the circumflex and the dot below. Export folds the
    sum into one matrix.
    """

    composition: Tensor

    def __init__(self) -> None:
        super().__init__()
        decompositions = ["", *map(decompose_character, ALPHABET)]
        components = sorted(set("".join(decompositions)))
        membership = [
            [component in decomposition for component in components]
            for decomposition in decompositions
        ]
        self.register_buffer("composition", torch.tensor(membership).float(), persistent=False)
        # The last column is the bias.
        self.class_weights = nn.Parameter(0.02 * torch.randn(len(decompositions), CHANNELS + 1))
        self.component_weights = nn.Parameter(torch.zeros(len(components), CHANNELS + 1))

    def compute_weights(self) -> Tensor:
        """Return the effective weights [classes, CHANNELS + 1]. The last column is the bias."""
        with torch.autocast(self.class_weights.device.type, enabled=False):
            return self.class_weights + self.composition @ self.component_weights

    def convert_to_linear(self) -> nn.Linear:
        weights = self.compute_weights().detach()
        linear = nn.Linear(CHANNELS, len(weights), device=weights.device)
        linear.load_state_dict({"weight": weights[:, :-1], "bias": weights[:, -1]})
        return linear

    def forward(self, features: Tensor) -> Tensor:
        weights = self.compute_weights()
        return nn.functional.linear(features, weights[:, :-1], weights[:, -1])


class Recognizer(nn.Module):
    """Maps images [N, 1, HEIGHT, W] in -1..1 to logits [N, W / STRIDE, classes]."""

    def __init__(self) -> None:
        super().__init__()
        # Even kernel widths center each frame on its own STRIDE columns.
        self.stem = nn.Sequential(
            add_relu(nn.Conv2d(1, 32, (6, 6), stride=2, padding=2)),
            add_relu(nn.Conv2d(32, 64, (3, 4), stride=2, padding=1)),
            add_relu(nn.Conv2d(64, 80, 3, stride=(2, 1), padding=1)),
            add_relu(nn.Conv2d(80, 80, 3, padding=1)),
            ResidualBlock(nn.Conv2d(80, 64, 3, padding=1), nn.Conv2d(64, 80, 3, padding=1)),
            add_relu(nn.Conv2d(80, CHANNELS, (HEIGHT // 8, 1))),
        )
        self.context = nn.Sequential(
            *(ResidualBlock(*map(create_horizontal_conv, pair)) for pair in DILATIONS)
        )
        self.classes: nn.Module = CompositionalClassifier()

    def forward(self, image: Tensor) -> Tensor:
        features = self.context(self.stem(normalize_contrast(image)))
        logits: Tensor = self.classes(features.squeeze(2).transpose(1, 2))
        return logits
