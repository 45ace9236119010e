"""The self-tuning model, on arrays alone.

A prediction is a weighted vote of training rows, each adjusted for how it differs from the query:

    sum over neighbours i of  w[i] * (y[i] + f(query) - f(row i))

Fitting chooses where neighbours are looked for, how w fades with distance, and f.

Embeddings (`embeddings/`): the spaces in which neighbours are looked for
    `standard` scales numbers and codes categories one-hot. The two in `learned` are fitted by `metric_learning`, with
    Adam, on the loss in `nca`: neighbourhood components analysis for classes (Goldberger et al., 2004), and metric
    learning for kernel regression for amounts (Weinberger and Tesauro, 2007). One bends each feature through
    `splines`, a basis of degree-1 I-splines; the other is a linear map. `screening` first cuts a very wide table down
    by chi-square.

Adjustments: f
    A *trend* (`trends/`) is one function for all queries. `additive` is a generalised additive model on the same
    splines, and `trees` are gradient-boosted ones, fitted by `boosting` and `growing`. `transformed` puts one on a
    logarithmic scale or lets it drift on in time, and `fitter` fits them all. `kriging` is no trend: it fits f anew
    through each query's own neighbours, by ordinary kriging.

The ensemble (`ensemble`)
    A *base learner* is a vote rule with its adjustments. A *component* is an embedding with its base learners, which
    share one search. An *ensemble* is a weighted sum of components.

Choosing (`fitting`, `selection`)
    `fitting` obeys what the user has set. For the rest, `selection` fits embeddings and trends without a fold of
    the `holdout`. `candidates` scores each on that fold, with the `voters` that it allows, and passes the scores to
    `ensemble_selection` (Caruana et al., 2004).

After fitting
    `folds` predicts held-out rows. From those, `calibration` makes probabilities, `conformal` sets and intervals, and
    `audit` finds doubtful labels. `novelty` flags strange queries, `attribution` takes a prediction apart, and
    `effects` says which of its parts the rows bear out.

Text and vectors
    `terms` makes TF-IDF vectors, and `projection` turns those or the user's own into a few features.

Other jobs
    `imputation` fills gaps, along the trend of a `gaussian` model. `linkage` says which near rows are the same thing.

Every sample and fold follows the canonical order of `dataset`, so shuffling a table changes nothing. A *feature* is a
column of `Dataset.X`; `model/features.py` knows which of the user's columns each one came from.
"""
