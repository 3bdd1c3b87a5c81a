"""A trunk with random weights under torchvision's names, and its features: trunks.py NAME WIDTH FOLDER.

The folder has data.npz. This adds weights.npz and answers.npz.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn


class VGG(nn.Module):
    def __init__(self, width, batch_norm):
        super().__init__()
        layers, before = [], 3
        for factor, count in zip([1, 2, 4, 8, 8], [2, 2, 3, 3, 3]):
            for _ in range(count):
                norm = [nn.BatchNorm2d(width * factor)] if batch_norm else []
                layers += [nn.Conv2d(before, width * factor, 3, padding=1), *norm, nn.ReLU()]
                before = width * factor
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
        self.features = nn.Sequential(*layers)

    def forward(self, x):
        pools = [i for i, layer in enumerate(self.features) if isinstance(layer, nn.MaxPool2d)]
        return [self.features[:end](x) for end in pools[3:]]


class Block(nn.Module):
    def __init__(self, before, channels):
        super().__init__()
        stride = channels // before
        self.conv1, self.bn1 = nn.Conv2d(before, channels, 3, stride, 1, bias=False), nn.BatchNorm2d(channels)
        self.conv2, self.bn2 = nn.Conv2d(channels, channels, 3, 1, 1, bias=False), nn.BatchNorm2d(channels)
        shortcut = [nn.Conv2d(before, channels, 1, stride, bias=False), nn.BatchNorm2d(channels)]
        self.downsample = nn.Sequential(*shortcut * (stride > 1))

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, width, 7, 2, 3, bias=False), nn.BatchNorm2d(width)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Block(width * before, width * after), Block(width * after, width * after))
            for before, after in [(1, 1), (1, 2), (2, 4), (4, 8)]
        )

    def forward(self, x):
        eighth = self.layer2(self.layer1(nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)))
        return eighth, self.layer4(self.layer3(eighth))


def features(network, image):
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        return [x.numpy() for x in network.eval()((torch.tensor(image) / 255 - mean) / deviation)]


def main(name, width, folder):
    torch.manual_seed(0)
    network = ResNet18(width) if name == "resnet18" else VGG(width, name == "vgg16_bn")
    for key, value in network.state_dict().items():
        if value.ndim == 4:
            nn.init.kaiming_normal_(value)
        elif value.ndim == 1:
            value.uniform_(*((0, 0.2) if key.endswith(("bias", "mean")) else (0.5, 1.5)))
    eighth, last = features(network, np.load(folder / "data.npz")["image"])
    np.savez(folder / "weights.npz", **network.state_dict())
    np.savez(folder / "answers.npz", eighth=eighth, last=last)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
