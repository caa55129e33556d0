"""Trains AlexNet with its two large layers dense and as HT, on Fashion-MNIST resized to 224×224 or on ImageNet.

The third network is the trained dense one, converted by `from_linear` and then trained by forward passes alone.
"""

import argparse
import copy
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from tenfold import nn
from training import DEVICE, Batch, accuracy, losses, read_idx, shuffled, size, train

BATCH = 256


class FashionMnist:
    classes = 10

    def __init__(self, folder: Path) -> None:
        self.training, self.test = read_idx(folder, "train"), read_idx(folder, "t10k")
        self.count = len(self.training[0])

    @staticmethod
    def resized(images: torch.Tensor) -> torch.Tensor:
        large = torch.nn.functional.interpolate((images - 0.286) / 0.353, 224, mode="bilinear")
        return large.expand(-1, 3, -1, -1)

    def training_batches(self) -> Iterator[Batch]:
        for images, labels in shuffled(self.training, BATCH):
            flipped = torch.rand(BATCH, 1, 1, 1, device=DEVICE) < 0.5
            yield self.resized(torch.where(flipped, images.flip(3), images)), labels

    def test_batches(self) -> Iterator[Batch]:
        return zip(map(self.resized, self.test[0].split(BATCH)), self.test[1].split(BATCH), strict=True)


class ImageNet:
    """Folders train/ and val/, each with a folder of pictures for each class. Needs torchvision."""

    def __init__(self, folder: Path) -> None:
        from torchvision import datasets, transforms

        def loader(part: str, *crops: Callable) -> torch.utils.data.DataLoader:
            steps = transforms.Compose([*crops, transforms.ToTensor(), transforms.Normalize(0.45, 0.225)])
            pictures = datasets.ImageFolder(folder / part, steps)
            return torch.utils.data.DataLoader(pictures, BATCH, part == "train", num_workers=torch.get_num_threads())

        self.training = loader("train", transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip())
        self.test = loader("val", transforms.Resize(256), transforms.CenterCrop(224))
        self.count, self.classes = len(self.training.dataset), len(self.training.dataset.classes)

    def training_batches(self) -> Iterator[Batch]:
        endless = itertools.chain.from_iterable(itertools.repeat(self.training))
        return ((images.to(DEVICE), labels.to(DEVICE)) for images, labels in endless)

    def test_batches(self) -> Iterator[Batch]:
        return ((images.to(DEVICE), labels.to(DEVICE)) for images, labels in self.test)


def alexnet(first: torch.nn.Module, second: torch.nn.Module, classes: int) -> torch.nn.Sequential:
    """The convolutions, and then the classifier, in which the large layers have places 1 and 4."""
    relu, pool, convolution = torch.nn.ReLU(inplace=True), torch.nn.MaxPool2d(3, 2), torch.nn.Conv2d
    features = torch.nn.Sequential(
        *(convolution(3, 64, 11, 4, 2), relu, pool, convolution(64, 192, 5, padding=2), relu, pool),
        *(convolution(192, 384, 3, padding=1), relu, convolution(384, 256, 3, padding=1), relu),
        *(convolution(256, 256, 3, padding=1), relu, pool, torch.nn.Flatten()),
    ).to(memory_format=torch.channels_last)
    dropout = torch.nn.Dropout()
    classifier = torch.nn.Sequential(dropout, first, relu, dropout, second, relu, torch.nn.Linear(4096, classes))
    return torch.nn.Sequential(features, classifier).to(DEVICE)


def back_propagate(model: torch.nn.Module, data: FashionMnist | ImageNet, epochs: int) -> None:
    def find_gradients(images: torch.Tensor, labels: torch.Tensor) -> None:
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = losses(model(images), labels).mean()
        loss.backward()

    # The entries of cores are some ten times those of a dense weight, and so are their steps.
    cores = [value for name, value in model.named_parameters() if ".cores." in name]
    others = [value for name, value in model.named_parameters() if ".cores." not in name]
    groups = [{"params": others, "lr": 5e-4, "weight_decay": 0.1}, {"params": cores, "lr": 3e-3, "weight_decay": 0.02}]
    train(groups, data.training_batches(), epochs * max(1, data.count // BATCH), find_gradients)


def evolve(model: torch.nn.Sequential, data: FashionMnist | ImageNet, steps: int) -> None:
    """An estimate's noise grows with the number of parameters, so only the two roots are trained."""
    features, classifier = model.eval().requires_grad_(False)
    roots = [classifier[place].cores[-1].requires_grad_() for place in (1, 4)]
    strategy = nn.EvolutionStrategy(classifier, losses)
    groups = [{"params": roots, "lr": 3e-4, "weight_decay": 0}]
    train(groups, data.training_batches(), steps, lambda x, labels: strategy.estimate(features(x), labels, keep=64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds Fashion-MNIST's four gzipped IDX files")
    parser.add_argument("--imagenet", action="store_true", help="the folder holds train/ and val/ instead")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--forward-only-steps", type=int, default=300)
    arguments = parser.parse_args()
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    data = (ImageNet if arguments.imagenet else FashionMnist)(arguments.folder)
    torch.manual_seed(0)
    dense = alexnet(torch.nn.Linear(9216, 4096), torch.nn.Linear(4096, 4096), data.classes)

    def report(name: str, model: torch.nn.Module, work: Callable[[torch.nn.Module], object]) -> None:
        start = time.perf_counter()
        work(model)
        score = accuracy(model, data.test_batches())
        print(
            f"{name:<24}{size(model):>12,} parameters, {size(dense) / size(model):5.2f}x smaller; "
            f"accuracy {score:.2f}%; {time.perf_counter() - start:.0f} s",
            flush=True,
        )

    def convert(model: torch.nn.Sequential) -> None:
        for place in 1, 4:
            model[1][place] = layer = nn.HTLinear.from_linear(model[1][place], max_rank=160)
            print(f"  modes {layer.in_shape} -> {layer.out_shape}, ranks {layer.ranks}, error {layer.error:.3f}")

    report("dense", dense, partial(back_propagate, data=data, epochs=arguments.epochs))
    layers = nn.HTLinear((16, 16, 6, 6), (8, 8, 8, 8), 32), nn.HTLinear((8, 8, 8, 8), (8, 8, 8, 8), 32)
    report("HT", alexnet(*layers, data.classes), partial(back_propagate, data=data, epochs=arguments.epochs))
    converted = copy.deepcopy(dense)
    report("HT by from_linear", converted, convert)
    report("and then forward-only", converted, partial(evolve, data=data, steps=arguments.forward_only_steps))


if __name__ == "__main__":
    main()
