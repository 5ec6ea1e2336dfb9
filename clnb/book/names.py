"""What the book calls each method and benchmark, and which of them we tuned."""

from collections.abc import Mapping
from typing import Any

METHODS = {
    "finetune": ("Finetune", "does nothing against forgetting"),
    "offline": ("Offline", "all tasks at once: a reference"),
    "independent": ("Independent", "a network for each task: a reference"),
    "ctn": ("CTN", "replay, and a controller for each task"),
    "ctn_plus": ("CTN+", "CTN with ER+'s way of training"),
    "ctn_authors": ("CTN, authors' code", "with the quirks of the released code"),
    "ctn_ewc": ("CTN-EWC", "CTN with a penalty in place of cloning"),
    "ctn_gem": ("CTN-GEM", "CTN with GEM in place of cloning"),
    "dualnet": ("DualNet", "CTN's successor: a slow and a fast network"),
    "ccll": ("CCLL", "a frozen network, calibrated for each task"),
    "ccll_plus": ("CCLL+", "our CCLL, with low-rank corrections"),
    "ccll_infer": ("CCLL-infer", "our CCLL that finds the task, with no stored image"),
    "eft": ("EFT", "CCLL's successor: wider modules"),
    "wsn": ("WSN", "a mask of the weights for each task"),
    "er": ("ER", "plain replay"),
    "er_distill": ("ER-distill", "CTN's training, with no controller"),
    "er_plus": ("ER+", "replay with averaged weights and augmentation"),
    "er_fast": ("ER-fast", "replay on a small network over image patches"),
    "mkd": ("MKD", "replay, taught by its own average"),
    "mose": ("MOSE", "replay, with every stage a classifier"),
    "patch_lda": ("Patch LDA", "class means on image patches: no gradient, no memory"),
    "er_ace": ("ER-ACE", "replay that spares absent classes"),
    "derpp": ("DER++", "replays labels and logits"),
    "mir": ("MIR", "replays what is about to be hurt"),
    "mer": ("MER", "replay with meta-learning"),
    "bcl": ("BCL", "CTN's predecessor"),
    "kdr": ("KDR", "replay, taught by an expert"),
    "gem": ("GEM", "turns gradients away from harm"),
    "agem": ("A-GEM", "GEM with one constraint"),
    "gdumb": ("GDumb", "trains anew on its memory alone"),
    "scr": ("SCR", "contrastive replay"),
    "dgr": ("DGR", "replays generated images"),
    "icarl": ("iCaRL", "exemplars and their class means"),
    "icarl_task": ("iCaRL", "exemplars and their class means"),
    "bic": ("BiC", "exemplars and a corrected bias"),
    "rpsnet": ("RPSNet", "exemplars and a path for each task"),
    "ewc": ("EWC", "holds the weights that mattered"),
    "si": ("SI", "holds the weights that lowered the loss"),
    "l2t": ("L2T", "holds all weights alike"),
    "lwf": ("LwF", "keeps old answers on new images"),
    "dpcr": ("DPCR", "LwF, and a head solved from moved sums"),
    "progress_compress": ("P&C", "learns apart, then distils"),
    "hnet": ("HNET", "generates each task's weights"),
    "pgn": ("PGN", "a new column for each task"),
    "den": ("DEN", "grows where it must"),
    "rcl": ("RCL", "searches how much to grow"),
    "apd": ("APD", "shared weights plus sparse changes"),
    "ncm": ("NCM", "the nearest class mean"),
    "slda": ("SLDA", "class means and one covariance"),
    "ranpac": ("RanPAC", "ridge regression on random features"),
    "anacp": ("AnaCP", "ridge regression that moves classes apart"),
    "l2p": ("L2P", "learned prompts"),
}
"""Each one's name, and what it does."""
REFERENCES = ("offline", "independent")

BENCHMARKS = {
    "split_cifar100": "Split CIFAR-100",
    "permuted_mnist": "Permuted MNIST",
    "cifar100_10": "CIFAR-100 in 10 tasks",
    "split_mnist": "Split MNIST",
    "rotated_mnist": "Rotated MNIST",
    "online_cifar100": "Online CIFAR-100",
    "split_mini_imagenet": "Split miniImageNet",
    "cifar10_100": "CIFAR-10, then CIFAR-100",
    "split_cifar10": "Split CIFAR-10",
    "tiny_imagenet": "Tiny ImageNet",
    "pacs": "PACS",
    "clinc150": "CLINC150",
    "banking77": "Banking77",
    "permuted_digits": "Permuted digits",
    "split_digits": "Split digits",
}
BACKBONES = {
    "mlp": "an MLP",
    "mlp400": "an MLP of width 400",
    "lenet": "LeNet",
    "lenet_bn": "LeNet with batch norm",
    "resnet18_slim": "a slim ResNet-18",
    "resnet18": "ResNet-18",
    "resnet32": "ResNet-32",
    "identity": "the vectors as they are",
    "patches": "a layer of image patches",
    "patches_wide": "a wide layer of image patches",
    "patch_net": "image patches and one convolution",
    "patch_net_wide": "image patches and two convolutions",
    "resnet18.a1_in1k": "ResNet-18, pretrained on ImageNet",
    "facebook/dinov2-small": "DINOv2-small, pretrained without labels on 142 million web photos",
    "vit_small_patch16_224.augreg_in21k_ft_in1k": "ViT-S/16, pretrained on ImageNet-21k's labels",
}

TEXTS = ("clinc150", "banking77")
TUNED = {
    "permuted_mnist": "bcl ctn_ewc derpp ewc finetune icarl_task independent lwf mer offline",
    "split_cifar100": "bcl ctn_ewc ctn_plus dualnet er_plus ewc finetune icarl_task independent "
    "kdr lwf offline er_fast mkd patch_lda",
    "online_cifar100": "er_plus er_fast patch_lda",
    "cifar10_100": "hnet",
    **dict.fromkeys(TEXTS, "ccll ctn er er_distill finetune offline ranpac"),
    "cifar100_10": "apd bic ccll ccll_plus den eft ewc finetune hnet icarl independent l2t lwf pgn "
    "progress_compress ranpac rcl rpsnet si wsn ccll_infer dpcr",
}
"""The methods whose settings we chose on a benchmark's held-out data."""


def method(name: str) -> str:
    """A method as the book calls it."""
    return METHODS.get(name, [name])[0]


def benchmark(name: str) -> str:
    """A benchmark as the book calls it."""
    return (BENCHMARKS | {"core50": "CORe50"}).get(name, name)


def is_tuned(record: Mapping[str, Any]) -> bool:
    """Whether a run has settings that we chose."""
    name, changed = record["method"], record["changed"]
    if name not in TUNED.get(record["benchmark"], "").split():
        return False
    if record["benchmark"] in TEXTS:
        return bool(changed.keys() & {"lr", "ridge", "epochs"})
    if name in ("dualnet", "ranpac"):
        return True
    if record["benchmark"] in ("cifar100_10", "cifar10_100"):  # searched for a short schedule
        return "epochs" in changed and (name != "independent" or changed.get("backbone") == "lenet")
    return "lr" not in changed  # elsewhere the winners are the defaults
