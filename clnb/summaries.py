"""One line on each benchmark, method and plan. Reading them loads no PyTorch."""

import ast
import tomllib
from pathlib import Path

BENCHMARKS = {
    "permuted_digits": "5 pixel orders of the shipped digits, one pass, MLP; no download",
    "permuted_mnist": "20 pixel orders of MNIST, 1,000 images each, one pass, MLP",
    "split_cifar100": "17 tasks of 5 CIFAR-100 classes, one pass, slim ResNet-18",
    "split_mini_imagenet": "17 tasks of 5 miniImageNet classes at 84×84, one pass, slim ResNet-18",
    "core50": "10 tasks of 5 CORe50 objects at 84×84, one pass, ResNet-18",
    "split_mnist": "5 pairs of MNIST's digits, one pass, among all classes, 500 slots, MLP",
    "rotated_mnist": "20 rotations of MNIST, 1,000 images each, one pass, one head, MLP",
    "online_cifar100": "20 tasks of 5 CIFAR-100 classes, one pass, among all classes, 2,000 slots",
    "split_cifar10": "5 pairs of CIFAR-10's classes, 50 epochs, among all classes, 500 slots",
    "tiny_imagenet": "10 tasks of 20 classes at 64×64, 100 epochs, among all classes, 500 slots",
    "pacs": "7 classes as paintings, cartoons, photos and sketches, 30 epochs, 500 slots",
    "split_digits": "5 pairs of the shipped digits, 3 epochs, LeNet; no download",
    "svhn": "5 pairs of SVHN's digits, 150 epochs, ResNet-18",
    "cifar100_10": "10 tasks of 10 CIFAR-100 classes, 150 epochs, ResNet-18",
    "cifar100_20": "5 tasks of 20 CIFAR-100 classes, 150 epochs, ResNet-18",
    "cifar100_50": "2 tasks of 50 CIFAR-100 classes, 150 epochs, ResNet-18",
    "cifar10_100": "CIFAR-10, then 5 tasks of 10 CIFAR-100 classes, 150 epochs, ResNet-32",
    "imagenet100": "10 tasks of 10 ImageNet classes, 150 epochs, ResNet-18; your own copy",
    "ms_celeb_10k": "10 tasks of 1,000 MS-Celeb people, 70 epochs, ResNet-18; your own copy",
    "clinc150": "10 domains of 15 intents as text vectors, one pass, among all classes, 750 slots",
    "banking77": "7 tasks of 11 intents as text vectors, one pass, among all classes, 385 slots",
}


def methods() -> dict[str, str]:
    """The first line of each method's docstring, from its source."""
    found = {}
    for file in Path(__file__).with_name("learners").rglob("*.py"):
        source = file.read_text("utf-8")
        for node in ast.parse(source).body if "\n    name = " in source else ():
            for line in node.body if isinstance(node, ast.ClassDef) else ():
                if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "name":
                    summary = (ast.get_docstring(node) or "").partition("\n")[0]  # type: ignore[arg-type]
                    found[ast.literal_eval(line.value)] = summary
    return dict(sorted(found.items()))


def plans() -> dict[str, str]:
    """The description of each plan that comes with clnb."""
    files = sorted(Path(__file__).parent.glob("plans/shipped/*.toml"))
    return {file.stem: tomllib.loads(file.read_text("utf-8"))["description"] for file in files}
