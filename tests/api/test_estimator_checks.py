"""scikit-learn's own checks of an estimator. None is excused."""

from duckbayes import NaiveBayes
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks([NaiveBayes()])
def test_scikit_learns_check(estimator, check):
    check(estimator)
