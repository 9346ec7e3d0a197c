"""Optimizers, parameter groups, clipping and schedules."""

from support.recipe import Case, normal

PROGRAM = """
first = nn.Linear(x, in_features=3, out_features=4)
second = nn.Linear(tanh(first), in_features=4, out_features=2)
loss = mse_loss(second * gain, y)
"""
PARAMETERS = {
    "gain": {"shape": [2], "value": [0.5, -1.5]},
    "frozen": {"shape": [2], "value": 1, "requires_grad": False},
    "unused": {"shape": [], "value": 2},
}


def training(title, name, **keywords):
    optimizer = {"name": name, **keywords}
    return Case(title, PROGRAM, epochs=7, x=normal(5, 3), y=normal(5, 2), parameters=PARAMETERS, optimizer=optimizer)


def groups(*options):
    """Gives each parameter its own options, so that one case tests several."""
    names = ["first.weight", "first.bias", "second", "gain"]
    return [{"params": [name], **keywords} for name, keywords in zip(names, options, strict=False)]


CASES = [
    training(
        "SGD",
        "SGD",
        lr=0.1,
        param_groups=groups(
            {"momentum": 0.9, "dampening": 0.3},
            {"maximize": True, "weight_decay": 0.2, "lr": 0.01},
            {"momentum": 0.5, "nesterov": True},
        ),
    ),
    training(
        "Adam",
        "Adam",
        lr=0.05,
        weight_decay=0.1,
        param_groups=groups(
            {"amsgrad": True, "betas": [0.5, 0.4]},
            {"maximize": True, "eps": 0.01},
            {"decoupled_weight_decay": True, "betas": [0.0, 0.9]},
        ),
    ),
    training("AdamW with clipping", "AdamW", lr=0.05, amsgrad=True, eps=0.1, clip_grad_norm=0.2),
    training(
        "RMSprop",
        "RMSprop",
        param_groups=groups(
            {"momentum": 0.8}, {"centered": True, "alpha": 0.7}, {"weight_decay": 0.1, "maximize": True}
        ),
    ),
    training(
        "Adagrad",
        "Adagrad",
        initial_accumulator_value=0.25,
        param_groups=groups({"lr_decay": 0.3, "lr": 0.2}, {"weight_decay": 0.1}, {"maximize": True}),
    ),
    training(
        "schedules that multiply",
        "SGD",
        lr=0.5,
        clip_grad_norm={"max_norm": 0.1, "norm_type": "inf"},
        schedule=[
            {"name": "LinearLR", "start_factor": 0.1, "total_iters": 3},
            {"name": "StepLR", "step_size": 3, "gamma": 0.5},
            {"name": "MultiStepLR", "milestones": [2, 5, 5], "gamma": 0.7},
            {"name": "ExponentialLR", "gamma": 0.9},
            {"name": "ConstantLR", "total_iters": 2},
        ],
    ),
    training(
        "cosine schedule",
        "SGD",
        lr=0.3,
        param_groups=groups({"lr": 0.1}),
        schedule={"name": "CosineAnnealingLR", "T_max": 5, "eta_min": 0.02},
    ),
]
