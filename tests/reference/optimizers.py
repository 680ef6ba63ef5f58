"""PyTorch's optimizers, each for one tensor: call it with the weights and their gradient."""

import numpy as np


class Sgd:
    def __init__(
        self, lr=1e-3, momentum=0, dampening=0, nesterov=False, weight_decay=0, maximize=False
    ):
        self.lr, self.momentum, self.dampening = lr, momentum, dampening
        self.nesterov, self.weight_decay, self.maximize = nesterov, weight_decay, maximize
        self.velocity = None

    def __call__(self, weights, gradient):
        step = (-gradient if self.maximize else gradient) + self.weight_decay * weights
        if self.momentum:
            if self.velocity is None:
                self.velocity = step  # the first step is not dampened
            else:
                self.velocity = self.momentum * self.velocity + (1 - self.dampening) * step
            step = step + self.momentum * self.velocity if self.nesterov else self.velocity
        return weights - self.lr * step


class Adam:
    def __init__(
        self, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, amsgrad=False, maximize=False
    ):
        self.lr, self.betas, self.eps = lr, betas, eps
        self.weight_decay, self.amsgrad, self.maximize = weight_decay, amsgrad, maximize
        self.steps = self.mean = self.square = self.largest_square = 0

    def __call__(self, weights, gradient):
        gradient = (-gradient if self.maximize else gradient) + self.weight_decay * weights
        beta1, beta2 = self.betas
        self.steps += 1
        self.mean = beta1 * self.mean + (1 - beta1) * gradient
        self.square = beta2 * self.square + (1 - beta2) * gradient**2
        self.largest_square = np.maximum(self.largest_square, self.square)
        square = self.largest_square if self.amsgrad else self.square
        size = np.sqrt(square / (1 - beta2**self.steps)) + self.eps
        return weights - self.lr * self.mean / (1 - beta1**self.steps) / size


class AdamW(Adam):
    def __init__(self, weight_decay=0.01, **settings):
        super().__init__(**settings)
        self.decay = weight_decay

    def __call__(self, weights, gradient):
        return super().__call__((1 - self.lr * self.decay) * weights, gradient)


def make_optimizer(settings):
    arguments = dict(settings)
    return {"sgd": Sgd, "adam": Adam, "adamw": AdamW}[arguments.pop("type")](**arguments)
