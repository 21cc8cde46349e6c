"""What a fraud model's mistakes cost, and which threshold to run it at. The payments are simulated.

python examples/fraud.py    # needs scikit-learn
"""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

from streameval import Evaluator

features, is_fraud = make_classification(
    60_000, n_informative=8, weights=[0.99], flip_y=0.001, class_sep=1.5, random_state=0
)
truth = np.where(is_fraud, "fraud", "ok")
amounts = np.random.default_rng(0).lognormal(4, 1.5, len(truth)).round(2)
train, live = train_test_split(np.arange(len(truth)), test_size=0.5, random_state=0)
model = HistGradientBoostingClassifier(max_iter=60, l2_regularization=5, random_state=0)
model.fit(features[train], truth[train])
scores = model.predict_proba(features[live])[:, list(model.classes_).index("fraud")]

COSTS = {
    "fraud": {"ok": {"fixed": 15, "per-value": 1}},  # a missed fraud: a fee, and its own amount
    "ok": {"fraud": 4},  # a needless review
}


def report_at(threshold):
    evaluator = Evaluator(
        positive="fraud", threshold=threshold, costs=COSTS, at_fpr=[0.001, 0.01], at_precision=0.8
    )
    evaluator.update_many(truth[live], score=scores, value=amounts[live])
    return evaluator.report()


report = report_at(0.5)
fraud = report.per_class["fraud"]
print(f"at the threshold 0.5, mistakes cost {report.cost:,.0f}")
print(f"it missed {fraud.missed_value:,.0f} of {fraud.total_value:,.0f} in fraud")
print(f"and held up {fraud.false_positive_value:,.0f} in good payments")

cheapest = report.best_cost_threshold
print(f"the cheapest threshold is {cheapest:.4f}, and should cost {report.best_cost:,.0f}")
print(f"run again at that, mistakes cost {report_at(cheapest).cost:,.0f}")

for name, points in (("FPR", report.recall_at_fpr), ("precision", report.recall_at_precision)):
    for rate, point in points.items():
        print(f"recall at {name} {rate}: {point.recall:.3f}, from the score {point.threshold:.4f}")
