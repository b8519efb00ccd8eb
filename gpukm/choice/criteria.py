"""Which k the curves of scores prefer."""

import numpy as np

CRITERIA = "silhouette", "calinski_harabasz", "elbow", "bic", "aic"
MIXTURE_CRITERIA = "bic", "aic"
# How many times as steeply the inertia falls before a bend as after it: between neighbouring ks,
# and over any stretch. The curves of shapeless data wobble by less; overlapping blobs give more.
_LOCAL_BEND, _LASTING_BEND = 1.75, 1.35

Curves = dict[str, dict[int, float]]  # by the score's name, and then by k


def best_k(curves: Curves, criterion: str) -> int:
    ks = list(curves["inertia"])
    if criterion in MIXTURE_CRITERIA:
        return min(ks, key=curves[criterion].__getitem__)
    if criterion == "elbow" and (bend := elbow(curves["inertia"])) is not None:
        return bend
    # Silhouettes tie where a cluster is too rare for the sample. The other score sees it.
    names = "silhouette" if criterion == "elbow" else criterion, "calinski_harabasz"
    ranks = [list(curves[name].values()) for name in names]
    by_k = dict(zip(ks, np.nan_to_num(ranks, nan=-np.inf).T.tolist(), strict=True))
    return max(ks, key=by_k.__getitem__)


def elbow(inertia: dict[int, float]) -> int | None:
    """The sharpest bend on logarithmic axes, on which shapeless data gives a line."""
    ks, costs = list(inertia), np.array(list(inertia.values()))
    if not costs.all():
        return ks[int(costs.argmin())]
    x, y, turns = np.log(ks), np.log(costs), {}
    for at in range(1, len(ks) - 1):
        before = (y[:at] - y[at]) / (x[at] - x[:at])
        after = (y[at] - y[at + 1 :]) / (x[at + 1 :] - x[at])
        if before[-1] > _LOCAL_BEND * after[0] and before.min() > _LASTING_BEND * abs(after.max()):
            turns[ks[at]] = before[-1] - after[0]
    return max(turns, key=turns.__getitem__, default=None)
