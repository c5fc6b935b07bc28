"""Facts about the built-in data sets. Class lists are in the order of the official labels."""

from dataclasses import dataclass

DEFAULT_MODEL = "resnet8"
GENERATED = "generated"
"""For `planting_data`: images made from the key."""


@dataclass(frozen=True, kw_only=True)
class DataSet:
    shape: tuple[int, int, int]
    classes: tuple[str, ...]
    augmentation: str
    """What a new federation's recipe starts with."""
    torchvision: str | None = None
    """Its class in `torchvision.datasets`."""
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


def _colour(classes: str, torchvision: str) -> DataSet:
    return DataSet(
        shape=(3, 32, 32),
        classes=tuple(classes.split()),
        augmentation="crop-flip",
        torchvision=torchvision,
        mean=(0.4914, 0.4822, 0.4465),
        std=(0.2023, 0.1994, 0.2010),
    )


DIGITS = tuple("0123456789")
_FASHION = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
_CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck"
_CIFAR100 = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can
    castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin
    elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster
    man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck
    pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk
    skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger
    tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""

DATA_SETS = {
    "digits": DataSet(shape=(1, 16, 16), classes=DIGITS, augmentation="none"),
    "mnist": DataSet(shape=(1, 28, 28), classes=DIGITS, augmentation="crop", torchvision="MNIST"),
    "emnist": DataSet(shape=(1, 28, 28), classes=DIGITS, augmentation="crop", torchvision="EMNIST"),
    "fashion-mnist": DataSet(shape=(1, 28, 28), classes=_FASHION, augmentation="flip", torchvision="FashionMNIST"),
    "cifar10": _colour(_CIFAR10, "CIFAR10"),
    "cifar100": _colour(_CIFAR100, "CIFAR100"),
}
