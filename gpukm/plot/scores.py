"""The scores of `choose_k`."""

from typing import Any

from matplotlib.ticker import MaxNLocator

from gpukm.choice.result import Choice
from gpukm.plot.figures import figure_for


def choice(found: Choice, *, figure: Any = None) -> Any:
    """The three curves of `choose_k`, and for mixtures the BIC and the AIC."""
    curves = {
        f"Inertia ({f'elbow at {found.elbow}' if found.elbow else 'no elbow'})": found.inertia,
        "Silhouette": found.silhouette,
        "Calinski–Harabasz": found.calinski_harabasz,
    }
    if found.bic and found.aic:
        curves |= {"AIC": found.aic, "BIC": found.bic}
    figure = figure_for(figure, 11 * len(curves) / 3, 3.6)
    for axes, (title, curve) in zip(figure.subplots(1, len(curves)), curves.items(), strict=True):
        axes.plot(list(curve), list(curve.values()), marker=".")
        axes.axvline(found.best_k, color="tab:red", linestyle=":", label=f"k = {found.best_k}")
        axes.set(title=title, xlabel="k")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure
