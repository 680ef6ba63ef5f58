"""Feeds models/byol.json two augmented views of each image, from a PyTorch DataLoader.

    python tools/feed_byol.py IMAGES | pipecc train models/byol.json --data -

IMAGES has a folder of pictures for each class, as torchvision's ImageFolder expects.
"""

import os
import signal
import sys

import safetensors.torch
import torch
from torchvision import datasets, transforms

EPOCHS = 100
AUGMENT = transforms.Compose(
    [
        transforms.RandomResizedCrop(96),
        transforms.RandomHorizontalFlip(),
        transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
        transforms.RandomGrayscale(p=0.2),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def two_views(image: object) -> dict[str, torch.Tensor]:
    return {"view1": AUGMENT(image), "view2": AUGMENT(image)}


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # ends quietly once pipecc has had enough
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that no print, in any library or worker, lands among the batches
    images = datasets.ImageFolder(sys.argv[1], transform=two_views)
    loader = torch.utils.data.DataLoader(images, batch_size=32, shuffle=True, num_workers=2)
    for _ in range(EPOCHS):
        for views, _labels in loader:
            pipe.write(safetensors.torch.save(views))
            pipe.flush()
