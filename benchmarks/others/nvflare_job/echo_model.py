from torchvision.models.resnet import BasicBlock, ResNet


class Model(ResNet):
    def __init__(self) -> None:
        super().__init__(BasicBlock, [2, 2, 2, 2], num_classes=10)
