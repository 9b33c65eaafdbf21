import numpy as np
import pytest
from sklearn.model_selection import KFold, train_test_split

from dpfair.data.splits import k_fold, train_test
from dpfair.errors import UserError


@pytest.mark.parametrize("seed", range(40))
def test_train_test_equals_scikit_learn(seed):
    random = np.random.default_rng(seed)
    # Few distinct class sizes, so that the remainders often tie.
    labels = random.permutation(np.repeat(np.arange(4), random.choice([5, 7, 10, 101], 4)))
    share = random.choice([0.2, 0.3, 0.5])
    for stratify in (None, labels, labels.astype(str), labels > 1):
        expected = train_test_split(np.arange(len(labels)), test_size=share, random_state=seed, stratify=stratify)
        for ours, theirs in zip(train_test(len(labels), share, seed, stratify), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(("rows", "folds"), [(5, 5), (10, 3), (101, 5), (5049, 2)])
def test_k_fold_equals_scikit_learn(rows, folds):
    for fold, expected in enumerate(KFold(folds, shuffle=True, random_state=3).split(np.arange(rows))):
        for ours, theirs in zip(k_fold(rows, fold, folds, seed=3), expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)


def test_a_class_of_one_row_lands_on_one_side():
    train, test = train_test(11, stratify=np.array([0] * 10 + [1]))
    assert sorted([*train, *test]) == list(range(11))


def test_more_folds_than_rows_is_refused():
    with pytest.raises(UserError, match="fewer folds"):
        k_fold(4, 0, 5)
