"""What metrics, methods and datasets are called in a report."""

SCORES = ("accuracy", "auc_roc", "auc_pr")
PARITY = "acceptance_rate_difference"
GAP_OF = {
    "parity": PARITY,
    "equal_opportunity": "equal_opportunity_difference",
    "equalized_odds": "equalized_odds_difference",
}
METRICS = {
    "accuracy": "accuracy",
    "accuracy_difference": "accuracy gap",
    "auc_roc": "AUC-ROC",
    "auc_roc_difference": "AUC-ROC gap",
    "auc_pr": "AUC-PR",
    "auc_pr_difference": "AUC-PR gap",
    PARITY: "parity gap",
    "equalized_odds_difference": "equalized odds gap",
    "equal_opportunity_difference": "equal opportunity gap",
    "precision_difference": "precision gap",
}
RATES = {
    "accuracy": "accuracy",
    "true_positive_rate": "true positive rate",
    "false_positive_rate": "false positive rate",
    "acceptance_rate": "acceptance rate",
    "precision": "precision",
}
OPTIMIZERS = {
    "sgd": "SGD",
    "dpsgd": "DPSGD",
    "dpsgd_global": "Global",
    "dpsgd_global_adapt": "Global-Adapt",
    "dpsgd_f": "DPSGD-F",
    "dpsgd_auto": "Auto-clip",
    "dpsgd_bounded": "Bounded-adaptive",
}
MITIGATIONS = {"reject_option": "reject option", "rate_constraint": "rate constraint"}
DATASETS = {
    "adult": "Adult",
    "lsac": "LSAC",
    "compas": "COMPAS",
    "acs_employment": "ACSEmployment",
    "celeba": "CelebA",
    "mnist": "MNIST",
    "acs_income": "ACSIncome",
}


def is_gap(metric: str) -> bool:
    return metric.endswith("_difference")


def metric_name(metric: str) -> str:
    return METRICS.get(metric) or RATES.get(metric) or metric


def heading(metric: str) -> str:
    """A metric's name at the start of a cell. A user's own name keeps its case."""
    name = metric_name(metric)
    return name[0].upper() + name[1:] if metric in METRICS or metric in RATES else name


def optimizer_name(optimizer: str) -> str:
    return OPTIMIZERS.get(optimizer, optimizer)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: list[str], most: int = 6) -> str:
    """`a, b and c`, cut short after `most` items."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
