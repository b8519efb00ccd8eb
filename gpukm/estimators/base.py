"""What every estimator shares: checking X and its parameters as scikit-learn does."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from inspect import signature
from numbers import Number
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from gpukm.backends import device_of
from gpukm.data.coordinates import is_longitude_first
from gpukm.data.dask_chunks import is_dask
from gpukm.data.inputs import on_host
from gpukm.data.opening import is_list_of_blocks
from gpukm.data.session import Session, device_holding, open_session
from gpukm.estimators.foreign import refuse_foreign
from gpukm.methods import METHODS
from gpukm.metrics import SPHERES
from gpukm.migrations import pickles
from gpukm.sources import frames
from gpukm.sources.arrays import ArraySource, check_array_like, host_array, plain_tensor

_TYPES = [np.float64, np.float32, np.float16, np.uint8]  # any other becomes the first
_FORMATS = ["csr", "csc"]  # those that stream without a copy
_SMALL_VALUES = 1 << 18


class ParameterError(ValueError, TypeError):
    """A parameter of the wrong type. scikit-learn's error for one is of both classes too."""


class CheckedEstimator(BaseEstimator):  # type: ignore[misc]
    _method: ClassVar[str]  # its name in METHODS

    def __new__(cls, *_: Any, **parameters: Any) -> Self:
        """`__init__` cannot give advice on other arguments: scikit-learn reads its signature."""
        refuse_foreign(cls, getattr(cls, "_method", None), parameters)
        return cast(Self, super().__new__(cls))

    def __getstate__(self) -> dict[str, Any]:
        """Fitted arrays come to the host, as the model's do: a GPU or a cluster may be gone."""
        state = dict(super().__getstate__())
        for name, value in state.items():
            if name.endswith("_") and (device_of(value) is not None or is_dask(value)):
                state[name] = on_host(value, name)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that is newer than the pickle has its default."""
        parameters = signature(type(self)).parameters.values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        super().__setstate__(defaults | pickles.estimator_state(state))

    @contextmanager
    def _checking_parameters(self) -> Iterator[None]:
        try:
            yield
        except TypeError as error:
            name = str(error).partition(" must be ")[0]  # as gpukm.checks words it
            if isinstance(error, ValueError) or name not in self.get_params(deep=False):
                raise
            raise ParameterError(str(error)) from None

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """X after scikit-learn's check, unless that would load it into memory or refuse it."""
        if self._is_plain(X, reset=reset):
            return X
        elsewhere = device_holding(X) is not None or is_dask(X) or is_list_of_blocks(X)
        lazy = isinstance(X, str | os.PathLike | np.memmap) or hasattr(X, "chunks") or callable(X)
        lazy = lazy or (getattr(X, "format", None) == "csr" and not issparse(X))
        is_frame = frames.is_frame(X)
        if elsewhere or lazy or (frames.has_lists if is_frame else frames.is_series_of_lists)(X):
            if reset:
                self.__dict__.pop("feature_names_in_", None)
            return X
        known = () if reset else getattr(self, "feature_names_in_", ())
        if not is_frame:
            check_array_like(X, "X")
        elif not set(frames.index_columns(X)) & set(known):
            X = frames.without_index(X, "X")
        swapped = is_frame and not (reset or len(known)) and self._has_other_order(X)
        X = plain_tensor(X)
        if isinstance(X, np.ndarray) and X.shape[1:] == () and X.size and np.ndim(X.flat[0]):
            X = host_array(X, "X")  # a row in each cell
        if hasattr(X, "__dlpack__"):  # or scikit-learn would widen a float32 tensor
            X = np.asanyarray(X)
        takes = self.__sklearn_tags__().input_tags
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse=_FORMATS if takes.sparse else False,
            ensure_all_finite=not (takes.allow_nan or self._takes_infinity),
            dtype=_TYPES,
        )
        return X[:, ::-1] if swapped else X

    def _has_other_order(self, frame: Any) -> bool:
        """Whether its coordinates are the reverse of the fit's, which only a file could name."""
        was_longitude_first = hasattr(self, "result_") and self.result_._longitude_first
        return self._is_longitude_first(frames.names_of(frame)[:: -1 if was_longitude_first else 1])

    def _is_longitude_first(self, names: Sequence[Any] | None = None) -> bool:
        """Of these columns, or else of the fit's."""
        metric = getattr(self, "metric", None)
        names = getattr(self, "feature_names_in_", ()) if names is None else names
        is_sphere = isinstance(metric, str) and metric in SPHERES
        return is_sphere and is_longitude_first([str(name) for name in names])

    def _for_fit(self, X: Any) -> Any:
        """Checked rows, with the names that the check took away if they say "longitude first"."""
        if not self._is_longitude_first():
            return X
        named = ArraySource(X, "X")
        named.columns = tuple(self.feature_names_in_)
        return named

    @property
    def _takes_infinity(self) -> bool:
        return False

    def _is_plain(self, X: Any, *, reset: bool) -> bool:
        """Whether scikit-learn would pass X as it is. Its check takes longer than a small call."""
        return (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.dtype in _TYPES
            and 0 < X.size <= _SMALL_VALUES
            and not hasattr(self, "feature_names_in_")
            and (reset or X.shape[1] == getattr(self, "n_features_in_", None))
            and bool(np.isfinite(X).all())
        )

    def _random_state(self) -> Any:
        """Without one, it is NumPy's global generator, which `numpy.random.seed` sets."""
        return check_random_state(None) if self.random_state is None else self.random_state

    def _weights(self, sample_weight: Any, X: Any) -> Any:
        """A single number is the weight of every row."""
        if isinstance(sample_weight, Number) or getattr(sample_weight, "shape", None) == ():
            return np.full(self._n_rows(X), on_host(sample_weight, "sample_weight"))
        return sample_weight

    def _n_rows(self, X: Any) -> int:
        if isinstance(n := getattr(X, "shape", (None,))[0], int):
            return n
        with self._session(X) as session:
            return session.source.shape[0]

    def _session(self, X: Any) -> AbstractContextManager[Session]:
        """Unlike a result's, it leaves the columns as they come: their order must be the fit's."""
        backend = self.backend if device_holding(X) is None else "auto"
        return open_session(X, backend, self.memory_limit)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = (
            getattr(self, "metric", "") == "precomputed"
        )
        tags.input_tags.sparse = METHODS[self._method].takes_sparse and not tags.input_tags.pairwise
        return tags


class Estimator(ClusterMixin, CheckedEstimator):  # type: ignore[misc]
    """What scikit-learn calls a clusterer. A mixture is a density estimator there."""
