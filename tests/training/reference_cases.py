"""Layers, optimizers and schedulers, spelled so that both fgrad and PyTorch can build them.

Running this file where PyTorch is installed records its results in `pytorch_reference.npz`.
"""

from pathlib import Path

import numpy as np

import fgrad

REFERENCE = Path(__file__).with_name("pytorch_reference.npz")


def real(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def chances(*shape):
    return 1 / (1 + np.exp(real(*shape)[::-1]))


KINKS = np.array([[-800, -7, -3, -1, -0.3, 0, 0.2, 1, 3, 6, 9, 800]])
IMAGE, SEQUENCE, MEMORY = real(1, 2, 5, 6), real(3, 2, 4), real(5, 2, 4)
LABELS = np.array([[0, 2], [-100, 1], [3, 3]])
CAUSAL, PADDED = ~np.tri(3, dtype=bool), np.arange(5) >= np.array([[5], [3]])
ACTIVATIONS = (
    "ReLU ReLU6 LeakyReLU ELU CELU SELU GELU SiLU Mish Sigmoid LogSigmoid Tanh Softplus Softsign "
    "Hardtanh Hardsigmoid Hardswish GLU PReLU"
)


def layer(name, *settings, **named):
    """A maker of the layer from an `nn` namespace and a function that makes tensors."""

    def make(nn, tensor):
        arrays = {k: tensor(v) for k, v in named.items() if isinstance(v, np.ndarray)}
        return getattr(nn, name)(*settings, **named | arrays)

    return make


def encoder(nn, _):
    return nn.TransformerEncoder(
        nn.TransformerEncoderLayer(4, 2, 5, 0.0), 2, nn.LayerNorm(4), False
    )


def decoder(nn, _):
    return nn.TransformerDecoder(
        nn.TransformerDecoderLayer(4, 2, 5, 0.0, "gelu", norm_first=True), 1
    )


def network(nn, _):
    layers = nn.Conv2d(2, 2, 3), nn.ReLU(inplace=True), nn.Flatten(), nn.Unflatten(1, (3, 8))
    return nn.Sequential(*layers, nn.Linear(8, 2, bias=False), nn.Identity())


# For each name: how to make the layer, and the arguments of its call.
LAYERS = {name: (layer(name), KINKS) for name in ACTIVATIONS.split()} | {
    "tanh GELU": (layer("GELU", "tanh"), KINKS),
    "steep Softplus": (layer("Softplus", 3, 5), KINKS),
    "wide CELU": (layer("CELU", 2.0), KINKS),
    "PReLU by channel": (layer("PReLU", 2), IMAGE),
    "Softmax": (layer("Softmax", 0), SEQUENCE),
    "LogSoftmax": (layer("LogSoftmax", -1), KINKS),
    "Linear": (layer("Linear", 4, 3), SEQUENCE),
    "Bilinear": (layer("Bilinear", 4, 3, 2), real(2, 4), real(2, 3)),
    "Embedding": (layer("Embedding", 4, 3, -2), np.array([[1, 2], [1, 0]])),
    "Sequential": (network, IMAGE),
    "Conv1d same": (layer("Conv1d", 2, 3, 3, padding="same", dilation=2), real(2, 7)),
    "Conv2d grouped": (layer("Conv2d", 2, 4, (3, 2), (2, 1), (1, 2), (1, 2), 2), IMAGE),
    "Conv3d": (layer("Conv3d", 1, 2, 2, bias=False), real(1, 1, 3, 3, 3)),
    **{
        f"Conv2d {mode}": (layer("Conv2d", 2, 1, 3, padding=(2, 1), padding_mode=mode), IMAGE)
        for mode in ("reflect", "replicate", "circular")
    },
    "ConvTranspose1d": (layer("ConvTranspose1d", 2, 3, 3, 3, 0, 2), real(2, 4)),
    "ConvTranspose2d": (layer("ConvTranspose2d", 2, 2, (3, 2), 2, 1, 1, 2, dilation=2), IMAGE),
    "MaxPool2d ties": (layer("MaxPool2d", 2), np.round(IMAGE)),
    "MaxPool2d ceil": (layer("MaxPool2d", 3, 2, 1, ceil_mode=True), IMAGE),
    "MaxPool1d long": (layer("MaxPool1d", 5, 2, 1, 2), np.round(real(2, 19))),
    "AvgPool2d ceil": (layer("AvgPool2d", 3, 2, 1, True), IMAGE),
    "AvgPool2d long": (layer("AvgPool2d", 5, 2, 2, count_include_pad=False), IMAGE),
    "AvgPool3d": (layer("AvgPool3d", 2, divisor_override=3), real(1, 2, 4, 4)),
    "AdaptiveAvgPool2d": (layer("AdaptiveAvgPool2d", (3, None)), IMAGE),
    "global average": (layer("AdaptiveAvgPool2d", 1), IMAGE),
    "AdaptiveMaxPool2d": (layer("AdaptiveMaxPool2d", (2, 3)), IMAGE),
    "BatchNorm1d": (layer("BatchNorm1d", 2, momentum=None), SEQUENCE),
    "BatchNorm2d": (layer("BatchNorm2d", 2), IMAGE),
    "BatchNorm2d eval": (lambda nn, _: nn.BatchNorm2d(2).eval(), IMAGE),
    "bare BatchNorm1d": (layer("BatchNorm1d", 4, 1e-3, 0.1, False, False), real(3, 4)),
    "LayerNorm": (layer("LayerNorm", (2, 4)), SEQUENCE),
    "RMSNorm": (layer("RMSNorm", 4), SEQUENCE),
    "GroupNorm": (layer("GroupNorm", 2, 4), real(2, 4, 3)),
    "RNN": (layer("RNN", 4, 3, 2, "relu", batch_first=True), SEQUENCE),
    "GRU": (layer("GRU", 4, 2, bidirectional=True), SEQUENCE, real(2, 2, 2)),
    "LSTM": (
        layer("LSTM", 4, 2, 2, bidirectional=True),
        SEQUENCE,
        (real(4, 2, 2), chances(4, 2, 2)),
    ),
    "unbatched LSTM": (layer("LSTM", 4, 2, bias=False), real(3, 4)),
    "RNNCell": (layer("RNNCell", 4, 2), real(4)),
    "GRUCell": (layer("GRUCell", 4, 2), real(3, 4), real(3, 2)),
    "LSTMCell": (layer("LSTMCell", 4, 2), real(3, 4), (real(3, 2), chances(3, 2))),
    "MultiheadAttention": (layer("MultiheadAttention", 4, 2), SEQUENCE, MEMORY, MEMORY, PADDED),
    "cross attention": (
        layer("MultiheadAttention", 4, 2, kdim=3, vdim=2, batch_first=True),
        *(real(2, 3, 4), real(2, 5, 3), real(2, 5, 2), None, True, real(4, 3, 5), False),
    ),
    "unbatched attention": (
        layer("MultiheadAttention", 4, 1),
        *[real(3, 4)] * 3,
        None,
        False,
        CAUSAL,
    ),
    "TransformerEncoder": (encoder, SEQUENCE, CAUSAL),
    "TransformerDecoder": (decoder, SEQUENCE, MEMORY, CAUSAL, None, None, PADDED),
    "MSELoss": (layer("MSELoss"), real(3, 4), chances(3, 4)),
    "L1Loss": (layer("L1Loss", reduction="sum"), real(3, 4), chances(3, 4)),
    "SmoothL1Loss": (layer("SmoothL1Loss", beta=0.5), real(3, 4), chances(3, 4)),
    "HuberLoss": (layer("HuberLoss", reduction="none", delta=0.5), real(3, 4), chances(3, 4)),
    "CrossEntropyLoss": (layer("CrossEntropyLoss"), real(3, 4, 2) * 500, LABELS),
    "smoothed": (
        layer("CrossEntropyLoss", weight=chances(4), label_smoothing=0.2),
        real(3, 4, 2),
        LABELS,
    ),
    "soft targets": (layer("CrossEntropyLoss", label_smoothing=0.1), real(3, 4), chances(3, 4)),
    "NLLLoss": (layer("NLLLoss", weight=chances(4), reduction="none"), real(3, 4, 2), LABELS),
    "BCELoss": (layer("BCELoss"), chances(5), chances(5) ** 2),
    "BCEWithLogitsLoss": (
        layer("BCEWithLogitsLoss", pos_weight=chances(12)),
        KINKS,
        chances(1, 12),
    ),
    "KLDivLoss": (layer("KLDivLoss", reduction="batchmean"), real(3, 4), chances(3, 4)),
}

OPTIMIZERS = {
    "SGD": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    "Nesterov": ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    "Adam": ("Adam", {}),
    "AMSGrad": ("Adam", {"betas": (0.5, 0.6), "weight_decay": 0.1, "amsgrad": True}),
    "AdamW": ("AdamW", {}),
    "RMSprop": ("RMSprop", {}),
    "centered": ("RMSprop", {"centered": True, "momentum": 0.5, "weight_decay": 0.1}),
    "Adagrad": ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.3}),
}
START, GRADIENTS = real(2, 3), real(6, 2, 3)

SCHEDULERS = {
    "StepLR": lambda s, o: s.StepLR(o, 3, 0.5),
    "MultiStepLR": lambda s, o: s.MultiStepLR(o, [2, 5, 5]),
    "ExponentialLR": lambda s, o: s.ExponentialLR(o, 0.9),
    "ConstantLR": lambda s, o: s.ConstantLR(o),
    "LinearLR": lambda s, o: s.LinearLR(o, 0.5, 0.1, 6),
    "LambdaLR": lambda s, o: s.LambdaLR(o, lambda epoch: 1 / (1 + epoch)),
    "CosineAnnealingLR": lambda s, o: s.CosineAnnealingLR(o, 5, 0.01),
    "warm restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.01),
    "OneCycleLR": lambda s, o: s.OneCycleLR(o, 1.0, 13),
    "three phases": lambda s, o: s.OneCycleLR(
        o, 1.0, 13, anneal_strategy="linear", three_phase=True
    ),
    "SequentialLR": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, 1, 4), s.CosineAnnealingLR(o, 8)], [4]
    ),
    "ReduceLROnPlateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1, cooldown=1, min_lr=2e-3),
}


def differentiated(module, arguments, tensor):
    """The outputs, then the gradients of the inputs and the parameters, then the buffers."""

    def convert(x):
        if not isinstance(x, np.ndarray):
            return x
        return tensor(x, requires_grad=x.dtype.kind == "f")

    arguments = fgrad.tree.map(convert, arguments)
    outputs = fgrad.tree.leaves(module(*arguments))
    sum((out * tensor(np.array(real(*out.shape)))).sum() for out in outputs).backward()
    inputs = [x for x in fgrad.tree.leaves(arguments) if getattr(x, "requires_grad", False)]
    return [*outputs, *[x.grad for x in [*inputs, *module.parameters()]], *module.buffers()]


def trained(optim, name, tensor):
    """Two parameters, of which the second has no gradient at every other step."""
    kind, settings = OPTIMIZERS[name]
    parameters = [tensor(START.copy(), requires_grad=True) for _ in range(2)]
    optimizer = getattr(optim, kind)(parameters, lr=0.1, **settings)
    for step, gradient in enumerate(GRADIENTS):
        parameters[0].grad = tensor(gradient)
        parameters[1].grad = tensor(gradient) if step % 2 else None
        optimizer.step()
    return [parameter.detach().numpy() for parameter in parameters]


def scheduled(optim, name, tensor):
    optimizer = optim.SGD([tensor(START, requires_grad=True)], lr=0.1, momentum=0.9)
    return optimizer, SCHEDULERS[name](optim.lr_scheduler, optimizer)


def history(optimizer, scheduler, epochs):
    """The rate and the momentum after each epoch."""
    rows = []
    for epoch in epochs:
        optimizer.step()
        scheduler.step(*[abs(epoch - 2)] * hasattr(scheduler, "patience"))
        rows.append([scheduler.get_last_lr()[0], optimizer.param_groups[0]["momentum"]])
    return rows


def record():
    import torch

    def numbers(tensor):
        """Lists keep the file small, where each array would have its own header."""
        return tensor.detach().tolist()

    layers = {}
    for name, (make, *arguments) in LAYERS.items():
        module = make(torch.nn, torch.tensor).double()
        for value in module.state_dict().values():
            value.copy_(
                torch.tensor(
                    np.round(
                        np.random.default_rng(value.numel()).random(value.shape)
                        - 0.3 * (value.ndim > 1),
                        2,
                    )
                )
            )
        state = {key: numbers(value) for key, value in module.state_dict().items()}
        results = differentiated(module, arguments, torch.tensor)
        flat = np.concatenate([x.detach().numpy().ravel() for x in results])
        layers[name] = state, [tuple(x.shape) for x in results], flat
    reference = {
        "version": str(torch.__version__),
        "layers": layers,
        "optimizers": {name: trained(torch.optim, name, torch.tensor) for name in OPTIMIZERS},
        "schedulers": {
            name: history(*scheduled(torch.optim, name, torch.tensor), range(12))
            for name in SCHEDULERS
        },
    }
    fgrad.save(REFERENCE, reference)


if __name__ == "__main__":
    record()
