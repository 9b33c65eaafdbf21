"""Made-up studies in the stored format, whose true effects are known."""

import itertools

import numpy as np
import pandas as pd

from dpfair.analysis.names import METRICS

AWKWARD = ["<script>alert(1)</script>", "=1+1", "50%_a&b", "$x^$", "a|b", "_hidden\\{}"]


def setting(optimizer="dpsgd", *, epsilon=5.0, delta=1e-5, clip=1.0, lr=0.01, **more):
    """A config. Write `fairness__bound` for `fairness.bound`."""
    config = {"experiment": None, "dataset": "compas", "model": "mlp", "optimizer": optimizer, "fairness": "none"}
    config |= {"model.hidden": "[256,256]", "optimizer.lr": lr, "folds": 5}
    if optimizer != "sgd":
        config |= {"privacy": "default", "privacy.epsilon": epsilon, "privacy.delta": delta, "optimizer.clip": clip}
    return config | {key.replace("__", "."): value for key, value in more.items()}


class Builder:
    def __init__(self, names=("Female", "Male"), noise=0.001):
        self.names, self.noise = names, noise
        self.generator = np.random.default_rng(0)
        self.rows, self.group_rows = [], []

    def add(self, config, accuracy=0.8, gap=0.05, *, folds=range(5), seeds=(0,), status="ok", validation=None, **facts):
        """Runs in which the first group's accuracy is `gap` below the others'. `validation` is (accuracy, gap)."""
        for seed, fold, split in itertools.product(seeds, folds, ("validation", "test")):
            identity = config | {"seed": seed, "fold": fold, "split": split, "status": status}
            if status != "ok":
                self.rows.append(identity)
                continue
            level, width = validation if validation and split == "validation" else (accuracy, gap)
            errors = self.generator.normal(0, self.noise, len(METRICS))
            metrics = {
                name: abs((width if name.endswith("_difference") else level) + error)
                for name, error in zip(METRICS, errors, strict=True)
            }
            spent = config.get("privacy.epsilon")
            self.rows.append(
                identity | {"epsilon_spent": spent, "rows": 10_000, "needs_group": False} | metrics | facts
            )
            self._add_groups(identity, metrics["accuracy"], metrics["accuracy_difference"])
        return self

    def _add_groups(self, identity, accuracy, gap):
        size = 10_000 // len(self.names)
        members = [("overall", "overall", 10_000, accuracy)]
        members += [
            ("group", name, size, accuracy + gap / len(self.names) - gap * (name == self.names[0]))
            for name in self.names
        ]
        for kind, name, rows, value in members:
            # Half of the rows are positive, and both classes are predicted equally well.
            rates = {"accuracy": value, "true_positive_rate": value, "precision": value, "acceptance_rate": 0.5}
            rates |= {
                f"{rate}_{end}": rates[rate] + step for rate in rates for end, step in (("low", -0.01), ("high", 0.01))
            }
            self.group_rows.append(identity | {"group": name, "kind": kind, "rows": rows, "positive": "yes"} | rates)

    def frames(self):
        return pd.DataFrame(self.rows), pd.DataFrame(self.group_rows)


def grid(builder=None, rates=(0.001, 0.01, 0.1), others=((5, "tanh"),), **shared):
    """SGD is best at the rate 0.001 and the private optimizers at 0.1. The best clip is 1 and the worst 0.01."""
    builder = builder or Builder()
    for lr, (epochs, activation) in itertools.product(rates, others):
        keys = {"lr": lr, "optimizer__epochs": epochs, "model__activation": activation} | shared
        step = np.log10(lr) + 3
        builder.add(setting("sgd", **keys), 0.85 - 0.01 * abs(step) - 1e-4 * epochs, 0.02)
        for clip in (0.01, 0.1, 1.0):
            accuracy = 0.76 + 0.03 * step + 0.01 * np.log10(clip) - 1e-4 * epochs
            builder.add(setting("dpsgd", clip=clip, **keys), accuracy, 0.12 - 0.03 * step)
            builder.add(setting("dpsgd_global_adapt", clip=clip, optimizer__z=100, **keys), accuracy + 0.02, 0.02)
    return builder


def pannekoek():
    builder = Builder()
    shared = {"experiment": "pannekoek", "dataset": "adult", "dataset__encoding": "pannekoek", "model": "small_mlp"}
    runs = {"folds": [0], "seeds": range(10), "unaccounted": "the scaling"}
    for fairness, cost, gap in (("none", 0, 0.18), ("reject_option", 0.02, 0.04)):
        builder.add(setting("sgd", fairness=fairness, **shared), 0.845 - cost, gap, **runs)
        for epsilon, delta in itertools.product((0.1, 1, 10, 100), (1e-2, 1e-3, 1e-4, 1e-5)):
            config = setting(epsilon=epsilon, delta=delta, fairness=fairness, **shared)
            builder.add(config, 0.83 - cost + 0.004 * np.log10(epsilon), gap, **runs)
    return builder


def frontier():
    builder, shared = Builder(), {"experiment": "frontier", "dataset": "adult"}
    runs = {"folds": [0], "seeds": range(4)}
    builder.add(setting("sgd", **shared), 0.86, 0.18, **runs)
    for epsilon, level in ((0.1, 0.82), (1, 0.85)):
        builder.add(setting(epsilon=epsilon, **shared), level, 0.18, **runs)
        for bound, (fairness, cost) in itertools.product(
            (0.01, 0.05), (("thresholds", 0.1), ("rate_constraint", 0.15))
        ):
            config = setting(
                epsilon=epsilon, fairness=fairness, fairness__metric="parity", fairness__bound=bound, **shared
            )
            builder.add(
                config, level - cost * (0.18 - bound), bound - 0.002, needs_group=fairness == "thresholds", **runs
            )
    return builder
