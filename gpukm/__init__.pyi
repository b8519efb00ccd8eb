# Written by `python -m tests.stub` from the table of methods. Do not edit.

import os
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from gpukm import plot as plot
from gpukm.api import linkage as linkage
from gpukm.batch import fit_batch as fit_batch
from gpukm.choice import choose_k as choose_k
from gpukm.choice.result import Choice as Choice
from gpukm.data.preprocessing.transform import Missing, Scale
from gpukm.estimators import DBSCAN as DBSCAN
from gpukm.estimators import HDBSCAN as HDBSCAN
from gpukm.estimators import AgglomerativeClustering as AgglomerativeClustering
from gpukm.estimators import GaussianMixture as GaussianMixture
from gpukm.estimators import KMeans as KMeans
from gpukm.estimators import KMedians as KMedians
from gpukm.estimators import KMedoids as KMedoids
from gpukm.estimators import KNeighborsTransformer as KNeighborsTransformer
from gpukm.estimators import Leiden as Leiden
from gpukm.estimators import MiniBatchKMeans as MiniBatchKMeans
from gpukm.estimators import SpectralClustering as SpectralClustering
from gpukm.methods.graph.leiden import Communities as Communities
from gpukm.methods.graph.spectral import SpectralPartition as SpectralPartition
from gpukm.models.clustering import Clustering as Clustering
from gpukm.models.density.dbscan import DBSCANClustering as DBSCANClustering
from gpukm.models.density.hdbscan import HDBSCANClustering as HDBSCANClustering
from gpukm.models.density.model import DensityClustering as DensityClustering
from gpukm.models.graph import GraphClustering as GraphClustering
from gpukm.models.hierarchy import Hierarchy as Hierarchy
from gpukm.models.mixture.model import Mixture as Mixture
from gpukm.models.profile import CategoryShares as CategoryShares
from gpukm.models.profile import Profile as Profile
from gpukm.neighbor_graph import knn as knn
from gpukm.neighbor_graph import knn_graph as knn_graph
from gpukm.report.writing import write_report as write_report
from gpukm.report.writing import write_segments as write_segments
from gpukm.run.state import Iteration as Iteration
from gpukm.scores import calinski_harabasz_score as calinski_harabasz_score
from gpukm.scores import davies_bouldin_score as davies_bouldin_score
from gpukm.scores import silhouette_samples as silhouette_samples
from gpukm.scores import silhouette_score as silhouette_score

__version__: str

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "CategoryShares",
    "Choice",
    "Clustering",
    "Communities",
    "DBSCANClustering",
    "DensityClustering",
    "GaussianMixture",
    "GraphClustering",
    "HDBSCANClustering",
    "Hierarchy",
    "Iteration",
    "KMeans",
    "KMedians",
    "KMedoids",
    "KNeighborsTransformer",
    "Leiden",
    "MiniBatchKMeans",
    "Mixture",
    "Profile",
    "SpectralClustering",
    "SpectralPartition",
    "calinski_harabasz_score",
    "choose_k",
    "davies_bouldin_score",
    "fit",
    "fit_batch",
    "knn",
    "knn_graph",
    "linkage",
    "load",
    "silhouette_samples",
    "silhouette_score",
    "write_report",
    "write_segments",
]

class _Common(TypedDict, total=False):
    columns: str | Iterable[str | int] | None
    exclude: str | Iterable[str | int] | None
    categorical: str | Iterable[str | int] | None
    scale: Scale | None
    sample_weight: Any
    random_state: int | np.random.Generator | np.random.RandomState | None
    memory_limit: int | str | None
    progress: bool | None
    callback: Callable[[Iteration], object] | None
    checkpoint: str | os.PathLike[str] | None

@overload
def fit(
    X: Any,
    k: int,
    *,
    method: Literal[
        "lloyd",
        "project",
        "sparsify",
        "fekm",
        "multilevel",
        "minibatch",
        "medians",
        "medoids",
        "balanced",
    ] = "lloyd",
    metric: Literal["euclidean", "cosine", "haversine", "haversine-km", "manhattan", "precomputed"]
    | None = None,
    init: Any | None = None,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 0.0001,
    improve: bool = False,
    refine: int | None = None,
    dim: int | None = None,
    eps: float | None = None,
    projection: Literal["hadamard", "sign", "pca"] | None = None,
    keep: float | None = None,
    sampling: Literal["magnitude", "uniform"] | None = None,
    sample_size: int | None = None,
    radius_factor: float | None = None,
    max_boundary: float | None = None,
    probes: int | None = None,
    exact_labels: bool | None = None,
    batch_size: int | None = None,
    size_min: int | None = None,
    size_max: int | None = None,
    categorical_weight: float = 1.0,
    missing: Missing = "error",
    backend: str = "auto",
    **common: Unpack[_Common],
) -> Clustering:
    """Cluster the rows of `X`.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        method: One of the methods below.
        metric: One of that method's metrics.
        columns: Those of a file or a frame to cluster: names, indices from 0, or text as the
            command line takes it, such as "age-income". By default all; under a haversine metric,
            the two that are named as a latitude and a longitude.
        exclude: Columns to leave out, given likewise.
        categorical: Columns of text, booleans or codes, given likewise. Each category becomes a
            feature, such as "cut=Ideal", in which a mean is that category's share.
        categorical_weight: How far apart two categories are, in standard deviations of the other
            columns; with `scale` "minmax" or "robust", in their ranges or interquartile ranges.
        scale: Put the columns on one scale, by their mean and standard deviation ("standard"),
            their range ("minmax") or their median and quartiles ("robust"). Centres are in the
            original units; distances and the inertia are in the scaled ones.
        missing: What a NaN does: it is an "error", its row is left out and labelled -1 ("drop"),
            or it becomes its column's "mean" or "median": for categories, their shares or the
            commonest. The model applies all these options to new rows.
        sample_weight: A weight for each row, none negative. HDBSCAN, hierarchies and the methods
            on a graph take none.
        random_state: An integer, or a NumPy `Generator` or `RandomState`. It fixes every draw.
        backend: "auto", "numpy" for the CPU, "cuda" or "cuda:N". "cuda" never falls back to the
            CPU. "auto" does, with a warning if there is a GPU that it cannot use.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.

    Methods, each with its default metric first:
        lloyd: Exact k-means. Metrics: euclidean, cosine, haversine, haversine-km.
        project: k-means on a projection of the rows to fewer columns. Metrics: euclidean.
        sparsify: k-means on a random share of the rows' entries. Metrics: euclidean.
        fekm: Exact k-means, with the bits of "lloyd", in fewer reads of X. Metrics: euclidean,
            cosine, haversine, haversine-km.
        multilevel: k-means for thousands to millions of centres, of which a row meets only the
            nearby ones. Metrics: euclidean, cosine, haversine, haversine-km.
        minibatch: Approximate k-means from random batches of rows. Metrics: euclidean, cosine,
            haversine, haversine-km.
        medians: k-medians, which withstands outliers. Metrics: manhattan.
        medoids: k-medoids, whose centres are rows of X. Metrics: manhattan, euclidean, cosine,
            haversine, haversine-km, precomputed.
        balanced: k-means with limits on the clusters' sizes, so that `labels` may differ from
            `predict`. Metrics: euclidean, cosine, haversine, haversine-km.
        dbscan: Clusters of any shape that are denser than a threshold; the other rows are noise.
            Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-km,
            precomputed.
        hdbscan: Clusters of any shape and of different densities; the other rows are noise.
            Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-km,
            precomputed.
        mixture: A Gaussian mixture: soft clusters of different shapes, and a density. Metrics:
            euclidean.
        agglomerative: Hierarchical clustering, whose tree can be cut again at any k or height.
            Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-km,
            precomputed.
        leiden: Communities of the nearest-neighbour graph, for embeddings and images; it needs no
            k. Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-
            km, precomputed, adjacency.
        spectral: k clusters of any shape, from the eigenvectors of the nearest-neighbour graph.
            Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-km,
            precomputed, adjacency.

    Options:
        k: (lloyd, project, sparsify, fekm, multilevel, minibatch, medians, medoids, balanced,
            mixture, spectral) The number of clusters. (agglomerative) How many clusters, unless
            distance_threshold is given. (leiden) Find exactly so many clusters, by trying
            resolutions.
        init: (lloyd, project, sparsify, fekm, minibatch, medians, balanced) How to seed the
            centres, or the k x d centres to start from. Default: k-means++. (multilevel) How to
            seed the centres, or the k x d centres to start from. Default: splitting. (medoids) How
            to seed the medoids, as for k-means; or the numbers of the k rows to start from.
            Default: k-means++. (mixture) Start from the clusters of k-means, from those of its
            seeds or of random rows, from random responsibilities, or from these k x d means.
            Default: k-means. Choices: k-means++, k-means||, random, splitting, k-medoids++,
            heuristic, build, k-means, random-shares.
        n_init: (lloyd, project, sparsify, fekm, multilevel, minibatch, medians, medoids, balanced)
            How many seeded starts to try; the least inertia wins. Default: 1. (mixture) How many
            seeded starts to try; the likeliest wins. Default: 1. (spectral) How many starts k-means
            tries on the eigenvectors. Default: 10.
        max_iter: (lloyd, project, sparsify, fekm, multilevel, minibatch, medians, medoids,
            balanced) The most iterations from one start. Default: 300. (mixture) The most
            iterations from one start. Default: 100.
        tol: (lloyd, project, sparsify, fekm, minibatch, medians, medoids, balanced) Stop when the
            centres' squared movement is at most this times the mean variance of the columns, over
            the rows of non-zero weight. At 0, stop when no label changes. Default: 0.0001.
            (multilevel) Stop when an iteration lowers the cost by at most 50 times this share of
            it. At 0, stop when no label changes. Default: 0.0001. (mixture) Stop when the mean log-
            likelihood changes by less. Default: 0.001.
        improve: (lloyd, project, sparsify, fekm, multilevel, minibatch, medians, medoids, balanced,
            mixture) Also try a start found by breathing k-means, which escapes local optima.
        refine: (project, sparsify) Exact iterations to run on the original rows afterwards. By
            default none if the sketch is given, and as many as the cost needs if it is chosen from
            the data.
        dim: (project) The number of columns to project to. By default it is chosen from the data,
            or is 100 if projection is given. (sparsify) Project to so many columns first.
        eps: (project) Sets dim to k / eps². (dbscan) Rows that are this far apart, or less, are
            neighbours. Default: 0.5.
        projection: (project) Project by a randomised Hadamard transform, on independent random
            signs, or on the principal axes of a sample. By default sign if dim or eps is given, and
            else hadamard. Choices: hadamard, sign, pca.
        keep: (sparsify) The share of non-zero entries to keep. By default it is chosen from the
            data, or is 0.3 if dim is given.
        sampling: (sparsify) Whether larger entries are more likely to be kept. Default: magnitude.
            Choices: magnitude, uniform.
        sample_size: (fekm) The rows of the trial run.
        radius_factor: (fekm) The trial's confidence radius, as a share of a cluster's radius.
            Default: 0.05.
        max_boundary: (fekm) The largest share of the rows to keep in memory. Default: 0.2.
        probes: (multilevel) How many groups, of about 64 centres each, a row meets. Default: 4.
            (leiden, spectral) For millions of rows: find approximate neighbours, in so many nearest
            of about √n groups.
        exact_labels: (multilevel) End by giving each row its nearest of all the centres. If false,
            the labels are the last iteration's. Default: True.
        batch_size: (minibatch) The rows of a batch. Default: 1024.
        size_min: (balanced) The fewest rows in a cluster, whatever they weigh. With neither limit,
            sizes are equal.
        size_max: (balanced) The most rows in a cluster, whatever they weigh.
        min_samples: (dbscan) A row is core if its neighbours, itself included, weigh this much.
            Default: 5. (hdbscan) A row's density is that of so many nearest rows, itself included;
            more make more noise. By default min_cluster_size.
        min_cluster_size: (hdbscan) The fewest rows in a cluster. Default: 5.
        cluster_selection_method: (hdbscan) Take the most stable clusters (excess of mass), or the
            finest. Default: eom. Choices: eom, leaf.
        cluster_selection_epsilon: (hdbscan) Clusters that are closer than this stay together.
            Default: 0.0.
        max_cluster_size: (hdbscan) The most rows in a cluster, for eom.
        allow_single_cluster: (hdbscan) Let all the rows be one cluster.
        store_centers: (hdbscan) Find the clusters' centres too. Choices: centroid, medoid, both.
        max_distance: (hdbscan) Among precomputed distances, how far apart groups of rows with no
            link between them are. By default, infinitely far.
        covariance: (mixture) Each component has its own covariance matrix, shares one, or has only
            a variance for each column, or one for all. Default: full. Choices: full, tied, diag,
            spherical.
        reg_covar: (mixture) Added to every variance, so that none is 0. By default, a millionth of
            the square of each column's spread.
        linkage: (agglomerative) What merging two clusters costs. Default: ward. Choices: ward,
            single, average, complete, weighted, centroid, median.
        distance_threshold: (agglomerative) In place of k: clusters that are this far apart, or
            more, do not merge.
        connectivity: (agglomerative) An n x n matrix, sparse or dense, whose nonzero entries link
            rows: only linked clusters merge. In Python, also a function that makes one from the
            rows.
        optimal_ordering: (agglomerative) Flip the branches so that neighbouring leaves are near. It
            is slow beyond a few thousand rows.
        n_neighbors: (leiden, spectral) Each row is linked to so many nearest others. By default 15,
            or a third of the rows if that is less.
        resolution: (leiden) A higher one gives more and smaller clusters. With k, it is only the
            first that is tried. Default: 1.0.
        n_iterations: (leiden) The most times that the algorithm improves its result. Default: 3.
        n_eigenvectors: (spectral) How many are clustered; by default k.
        assign_labels: (spectral) How eigenvectors become clusters. Default: kmeans. Choices:
            kmeans, discretize, cluster_qr.
    """

@overload
def fit(
    X: Any,
    *,
    method: Literal["dbscan"],
    metric: Literal[
        "euclidean",
        "cosine",
        "manhattan",
        "chebyshev",
        "correlation",
        "haversine",
        "haversine-km",
        "precomputed",
    ]
    | None = None,
    eps: float = 0.5,
    min_samples: int = 5,
    categorical_weight: float = 1.0,
    missing: Missing = "error",
    backend: str = "auto",
    **common: Unpack[_Common],
) -> DBSCANClustering:
    """Cluster the rows of `X`.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        method: One of the methods below.
        metric: One of that method's metrics.
        columns: Those of a file or a frame to cluster: names, indices from 0, or text as the
            command line takes it, such as "age-income". By default all; under a haversine metric,
            the two that are named as a latitude and a longitude.
        exclude: Columns to leave out, given likewise.
        categorical: Columns of text, booleans or codes, given likewise. Each category becomes a
            feature, such as "cut=Ideal", in which a mean is that category's share.
        categorical_weight: How far apart two categories are, in standard deviations of the other
            columns; with `scale` "minmax" or "robust", in their ranges or interquartile ranges.
        scale: Put the columns on one scale, by their mean and standard deviation ("standard"),
            their range ("minmax") or their median and quartiles ("robust"). Centres are in the
            original units; distances and the inertia are in the scaled ones.
        missing: What a NaN does: it is an "error", its row is left out and labelled -1 ("drop"),
            or it becomes its column's "mean" or "median": for categories, their shares or the
            commonest. The model applies all these options to new rows.
        sample_weight: A weight for each row, none negative. HDBSCAN, hierarchies and the methods
            on a graph take none.
        random_state: An integer, or a NumPy `Generator` or `RandomState`. It fixes every draw.
        backend: "auto", "numpy" for the CPU, "cuda" or "cuda:N". "cuda" never falls back to the
            CPU. "auto" does, with a warning if there is a GPU that it cannot use.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.

    Methods, each with its default metric first:
        dbscan: Clusters of any shape that are denser than a threshold; the other rows are noise.
            Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-km,
            precomputed.

    Options:
        eps: (dbscan) Rows that are this far apart, or less, are neighbours. Default: 0.5.
        min_samples: (dbscan) A row is core if its neighbours, itself included, weigh this much.
            Default: 5.
    """

@overload
def fit(
    X: Any,
    *,
    method: Literal["hdbscan"],
    metric: Literal[
        "euclidean",
        "cosine",
        "manhattan",
        "chebyshev",
        "correlation",
        "haversine",
        "haversine-km",
        "precomputed",
    ]
    | None = None,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    cluster_selection_method: Literal["eom", "leaf"] = "eom",
    cluster_selection_epsilon: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    store_centers: Literal["centroid", "medoid", "both"] | None = None,
    max_distance: float | None = None,
    categorical_weight: float = 1.0,
    missing: Missing = "error",
    backend: str = "auto",
    **common: Unpack[_Common],
) -> HDBSCANClustering:
    """Cluster the rows of `X`.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        method: One of the methods below.
        metric: One of that method's metrics.
        columns: Those of a file or a frame to cluster: names, indices from 0, or text as the
            command line takes it, such as "age-income". By default all; under a haversine metric,
            the two that are named as a latitude and a longitude.
        exclude: Columns to leave out, given likewise.
        categorical: Columns of text, booleans or codes, given likewise. Each category becomes a
            feature, such as "cut=Ideal", in which a mean is that category's share.
        categorical_weight: How far apart two categories are, in standard deviations of the other
            columns; with `scale` "minmax" or "robust", in their ranges or interquartile ranges.
        scale: Put the columns on one scale, by their mean and standard deviation ("standard"),
            their range ("minmax") or their median and quartiles ("robust"). Centres are in the
            original units; distances and the inertia are in the scaled ones.
        missing: What a NaN does: it is an "error", its row is left out and labelled -1 ("drop"),
            or it becomes its column's "mean" or "median": for categories, their shares or the
            commonest. The model applies all these options to new rows.
        sample_weight: A weight for each row, none negative. HDBSCAN, hierarchies and the methods
            on a graph take none.
        random_state: An integer, or a NumPy `Generator` or `RandomState`. It fixes every draw.
        backend: "auto", "numpy" for the CPU, "cuda" or "cuda:N". "cuda" never falls back to the
            CPU. "auto" does, with a warning if there is a GPU that it cannot use.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.

    Methods, each with its default metric first:
        hdbscan: Clusters of any shape and of different densities; the other rows are noise.
            Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-km,
            precomputed.

    Options:
        min_samples: (hdbscan) A row's density is that of so many nearest rows, itself included;
            more make more noise. By default min_cluster_size.
        min_cluster_size: (hdbscan) The fewest rows in a cluster. Default: 5.
        cluster_selection_method: (hdbscan) Take the most stable clusters (excess of mass), or the
            finest. Default: eom. Choices: eom, leaf.
        cluster_selection_epsilon: (hdbscan) Clusters that are closer than this stay together.
            Default: 0.0.
        max_cluster_size: (hdbscan) The most rows in a cluster, for eom.
        allow_single_cluster: (hdbscan) Let all the rows be one cluster.
        store_centers: (hdbscan) Find the clusters' centres too. Choices: centroid, medoid, both.
        max_distance: (hdbscan) Among precomputed distances, how far apart groups of rows with no
            link between them are. By default, infinitely far.
    """

@overload
def fit(
    X: Any,
    k: int,
    *,
    method: Literal["mixture"],
    metric: Literal["euclidean"] | None = None,
    covariance: Literal["full", "tied", "diag", "spherical"] = "full",
    reg_covar: float | None = None,
    init: Any = "k-means",
    n_init: int = 1,
    max_iter: int = 100,
    tol: float = 0.001,
    improve: bool = False,
    categorical_weight: float = 1.0,
    missing: Missing = "error",
    backend: str = "auto",
    **common: Unpack[_Common],
) -> Mixture:
    """Cluster the rows of `X`.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        method: One of the methods below.
        metric: One of that method's metrics.
        columns: Those of a file or a frame to cluster: names, indices from 0, or text as the
            command line takes it, such as "age-income". By default all; under a haversine metric,
            the two that are named as a latitude and a longitude.
        exclude: Columns to leave out, given likewise.
        categorical: Columns of text, booleans or codes, given likewise. Each category becomes a
            feature, such as "cut=Ideal", in which a mean is that category's share.
        categorical_weight: How far apart two categories are, in standard deviations of the other
            columns; with `scale` "minmax" or "robust", in their ranges or interquartile ranges.
        scale: Put the columns on one scale, by their mean and standard deviation ("standard"),
            their range ("minmax") or their median and quartiles ("robust"). Centres are in the
            original units; distances and the inertia are in the scaled ones.
        missing: What a NaN does: it is an "error", its row is left out and labelled -1 ("drop"),
            or it becomes its column's "mean" or "median": for categories, their shares or the
            commonest. The model applies all these options to new rows.
        sample_weight: A weight for each row, none negative. HDBSCAN, hierarchies and the methods
            on a graph take none.
        random_state: An integer, or a NumPy `Generator` or `RandomState`. It fixes every draw.
        backend: "auto", "numpy" for the CPU, "cuda" or "cuda:N". "cuda" never falls back to the
            CPU. "auto" does, with a warning if there is a GPU that it cannot use.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.

    Methods, each with its default metric first:
        mixture: A Gaussian mixture: soft clusters of different shapes, and a density. Metrics:
            euclidean.

    Options:
        k: (mixture) The number of clusters.
        init: (mixture) Start from the clusters of k-means, from those of its seeds or of random
            rows, from random responsibilities, or from these k x d means. Default: k-means.
            Choices: k-means, k-means++, random, random-shares.
        n_init: (mixture) How many seeded starts to try; the likeliest wins. Default: 1.
        max_iter: (mixture) The most iterations from one start. Default: 100.
        tol: (mixture) Stop when the mean log-likelihood changes by less. Default: 0.001.
        improve: (mixture) Also try a start found by breathing k-means, which escapes local optima.
        covariance: (mixture) Each component has its own covariance matrix, shares one, or has only
            a variance for each column, or one for all. Default: full. Choices: full, tied, diag,
            spherical.
        reg_covar: (mixture) Added to every variance, so that none is 0. By default, a millionth of
            the square of each column's spread.
    """

@overload
def fit(
    X: Any,
    k: int | None = None,
    *,
    method: Literal["agglomerative"],
    metric: Literal[
        "euclidean",
        "cosine",
        "manhattan",
        "chebyshev",
        "correlation",
        "haversine",
        "haversine-km",
        "precomputed",
    ]
    | None = None,
    linkage: Literal[
        "ward", "single", "average", "complete", "weighted", "centroid", "median"
    ] = "ward",
    distance_threshold: float | None = None,
    connectivity: Any | None = None,
    optimal_ordering: bool = False,
    categorical_weight: float = 1.0,
    missing: Missing = "error",
    backend: str = "auto",
    **common: Unpack[_Common],
) -> Hierarchy:
    """Cluster the rows of `X`.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        method: One of the methods below.
        metric: One of that method's metrics.
        columns: Those of a file or a frame to cluster: names, indices from 0, or text as the
            command line takes it, such as "age-income". By default all; under a haversine metric,
            the two that are named as a latitude and a longitude.
        exclude: Columns to leave out, given likewise.
        categorical: Columns of text, booleans or codes, given likewise. Each category becomes a
            feature, such as "cut=Ideal", in which a mean is that category's share.
        categorical_weight: How far apart two categories are, in standard deviations of the other
            columns; with `scale` "minmax" or "robust", in their ranges or interquartile ranges.
        scale: Put the columns on one scale, by their mean and standard deviation ("standard"),
            their range ("minmax") or their median and quartiles ("robust"). Centres are in the
            original units; distances and the inertia are in the scaled ones.
        missing: What a NaN does: it is an "error", its row is left out and labelled -1 ("drop"),
            or it becomes its column's "mean" or "median": for categories, their shares or the
            commonest. The model applies all these options to new rows.
        sample_weight: A weight for each row, none negative. HDBSCAN, hierarchies and the methods
            on a graph take none.
        random_state: An integer, or a NumPy `Generator` or `RandomState`. It fixes every draw.
        backend: "auto", "numpy" for the CPU, "cuda" or "cuda:N". "cuda" never falls back to the
            CPU. "auto" does, with a warning if there is a GPU that it cannot use.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.

    Methods, each with its default metric first:
        agglomerative: Hierarchical clustering, whose tree can be cut again at any k or height.
            Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-km,
            precomputed.

    Options:
        k: (agglomerative) How many clusters, unless distance_threshold is given.
        linkage: (agglomerative) What merging two clusters costs. Default: ward. Choices: ward,
            single, average, complete, weighted, centroid, median.
        distance_threshold: (agglomerative) In place of k: clusters that are this far apart, or
            more, do not merge.
        connectivity: (agglomerative) An n x n matrix, sparse or dense, whose nonzero entries link
            rows: only linked clusters merge. In Python, also a function that makes one from the
            rows.
        optimal_ordering: (agglomerative) Flip the branches so that neighbouring leaves are near. It
            is slow beyond a few thousand rows.
    """

@overload
def fit(
    X: Any,
    k: int | None = None,
    *,
    method: Literal["leiden"],
    metric: Literal[
        "euclidean",
        "cosine",
        "manhattan",
        "chebyshev",
        "correlation",
        "haversine",
        "haversine-km",
        "precomputed",
        "adjacency",
    ]
    | None = None,
    n_neighbors: int | None = None,
    probes: int | None = None,
    resolution: float = 1.0,
    n_iterations: int = 3,
    categorical_weight: float = 1.0,
    missing: Missing = "error",
    backend: str = "auto",
    **common: Unpack[_Common],
) -> Communities:
    """Cluster the rows of `X`.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        method: One of the methods below.
        metric: One of that method's metrics.
        columns: Those of a file or a frame to cluster: names, indices from 0, or text as the
            command line takes it, such as "age-income". By default all; under a haversine metric,
            the two that are named as a latitude and a longitude.
        exclude: Columns to leave out, given likewise.
        categorical: Columns of text, booleans or codes, given likewise. Each category becomes a
            feature, such as "cut=Ideal", in which a mean is that category's share.
        categorical_weight: How far apart two categories are, in standard deviations of the other
            columns; with `scale` "minmax" or "robust", in their ranges or interquartile ranges.
        scale: Put the columns on one scale, by their mean and standard deviation ("standard"),
            their range ("minmax") or their median and quartiles ("robust"). Centres are in the
            original units; distances and the inertia are in the scaled ones.
        missing: What a NaN does: it is an "error", its row is left out and labelled -1 ("drop"),
            or it becomes its column's "mean" or "median": for categories, their shares or the
            commonest. The model applies all these options to new rows.
        sample_weight: A weight for each row, none negative. HDBSCAN, hierarchies and the methods
            on a graph take none.
        random_state: An integer, or a NumPy `Generator` or `RandomState`. It fixes every draw.
        backend: "auto", "numpy" for the CPU, "cuda" or "cuda:N". "cuda" never falls back to the
            CPU. "auto" does, with a warning if there is a GPU that it cannot use.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.

    Methods, each with its default metric first:
        leiden: Communities of the nearest-neighbour graph, for embeddings and images; it needs no
            k. Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-
            km, precomputed, adjacency.

    Options:
        k: (leiden) Find exactly so many clusters, by trying resolutions.
        probes: (leiden) For millions of rows: find approximate neighbours, in so many nearest of
            about √n groups.
        n_neighbors: (leiden) Each row is linked to so many nearest others. By default 15, or a
            third of the rows if that is less.
        resolution: (leiden) A higher one gives more and smaller clusters. With k, it is only the
            first that is tried. Default: 1.0.
        n_iterations: (leiden) The most times that the algorithm improves its result. Default: 3.
    """

@overload
def fit(
    X: Any,
    k: int,
    *,
    method: Literal["spectral"],
    metric: Literal[
        "euclidean",
        "cosine",
        "manhattan",
        "chebyshev",
        "correlation",
        "haversine",
        "haversine-km",
        "precomputed",
        "adjacency",
    ]
    | None = None,
    n_neighbors: int | None = None,
    probes: int | None = None,
    n_eigenvectors: int | None = None,
    assign_labels: Literal["kmeans", "discretize", "cluster_qr"] = "kmeans",
    n_init: int = 10,
    categorical_weight: float = 1.0,
    missing: Missing = "error",
    backend: str = "auto",
    **common: Unpack[_Common],
) -> SpectralPartition:
    """Cluster the rows of `X`.

    Args:
        X: n x d numbers: an array or tensor on the host or a GPU, a sparse matrix, a data frame,
            a path or glob, a list of paths or of arrays, anything that slices by rows, a function
            that returns a fresh iterator of blocks, or a Dask collection. It is never changed.
        method: One of the methods below.
        metric: One of that method's metrics.
        columns: Those of a file or a frame to cluster: names, indices from 0, or text as the
            command line takes it, such as "age-income". By default all; under a haversine metric,
            the two that are named as a latitude and a longitude.
        exclude: Columns to leave out, given likewise.
        categorical: Columns of text, booleans or codes, given likewise. Each category becomes a
            feature, such as "cut=Ideal", in which a mean is that category's share.
        categorical_weight: How far apart two categories are, in standard deviations of the other
            columns; with `scale` "minmax" or "robust", in their ranges or interquartile ranges.
        scale: Put the columns on one scale, by their mean and standard deviation ("standard"),
            their range ("minmax") or their median and quartiles ("robust"). Centres are in the
            original units; distances and the inertia are in the scaled ones.
        missing: What a NaN does: it is an "error", its row is left out and labelled -1 ("drop"),
            or it becomes its column's "mean" or "median": for categories, their shares or the
            commonest. The model applies all these options to new rows.
        sample_weight: A weight for each row, none negative. HDBSCAN, hierarchies and the methods
            on a graph take none.
        random_state: An integer, or a NumPy `Generator` or `RandomState`. It fixes every draw.
        backend: "auto", "numpy" for the CPU, "cuda" or "cuda:N". "cuda" never falls back to the
            CPU. "auto" does, with a warning if there is a GPU that it cannot use.
        memory_limit: Bytes, or a size like "2GB". By default a share of what is free.
        progress: Show a bar on stderr. By default, for long work on a terminal or in a notebook.
        callback: Called with each `Iteration`. If it returns True, the fit ends there.
        checkpoint: A file that keeps the fit's progress; the same call resumes from it.

    Methods, each with its default metric first:
        spectral: k clusters of any shape, from the eigenvectors of the nearest-neighbour graph.
            Metrics: euclidean, cosine, manhattan, chebyshev, correlation, haversine, haversine-km,
            precomputed, adjacency.

    Options:
        k: (spectral) The number of clusters.
        n_init: (spectral) How many starts k-means tries on the eigenvectors. Default: 10.
        probes: (spectral) For millions of rows: find approximate neighbours, in so many nearest of
            about √n groups.
        n_neighbors: (spectral) Each row is linked to so many nearest others. By default 15, or a
            third of the rows if that is less.
        n_eigenvectors: (spectral) How many are clustered; by default k.
        assign_labels: (spectral) How eigenvectors become clusters. Default: kmeans. Choices:
            kmeans, discretize, cluster_qr.
    """

def load(
    path: str | os.PathLike[str],
) -> (
    Clustering
    | DBSCANClustering
    | HDBSCANClustering
    | Mixture
    | Hierarchy
    | Communities
    | SpectralPartition
):
    """The model that `save` wrote, with NumPy arrays. No code in the file is run."""
