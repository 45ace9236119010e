import re
import unicodedata
from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nearkin.learn.projection import FOLDS, ridge_scores
from nearkin.learn.terms import fit_vocabulary


def plain_terms(text):
    text, terms = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold()), Counter()
    for word in re.findall(r"\w+", text):
        terms.update([("word", word), *(("ngram", f" {word} "[at : at + 3]) for at in range(len(word)))])
    for phrase in re.split(r"[^\w ]", text):
        terms.update(("pair", *pair) for pair in zip(phrase.split(), phrase.split()[1:], strict=False))
    return terms


def dense(matrix):
    return matrix @ np.eye(matrix.width)


@given(st.lists(st.text("abAéЖ1  ,", max_size=14), min_size=1, max_size=5))
def test_vectors_are_the_plain_tf_idf(texts):
    counts = list(map(plain_terms, texts))
    texts_with = Counter(term for count in counts for term in count)
    weights = {
        term: (1 + np.log((1 + len(texts)) / (1 + n))) * (0.6 if term[0] == "ngram" else 1)
        for term, n in texts_with.items()
    }
    plain = np.array([[np.sqrt(count[term]) * weight for term, weight in weights.items()] for count in counts])
    plain /= np.linalg.norm(plain, axis=1, keepdims=True).clip(1e-9)
    vocabulary, matrix = fit_vocabulary(texts)
    ours = dense(vocabulary.transform(texts))
    np.testing.assert_allclose(ours @ ours.T, plain @ plain.T, atol=1e-5)
    np.testing.assert_array_equal(dense(matrix.T), ours.T)


def test_the_hashes_that_model_files_hold_never_change():
    assert fit_vocabulary(["Zoë 退款"])[0].terms.tolist() == [
        638249,
        885265,
        892234,
        1009830,
        1910023,
        2698410,
        3446117,
        3649823,
        3709835,
        3791379,
        3929518,
        4088066,
    ]


def test_a_rows_score_never_saw_its_own_target(random):
    X, folds = random.normal(size=(100, 300)).astype(np.float32) / 17, np.arange(100) % FOLDS
    noise = ridge_scores(X, (y := random.normal(size=(100, 1))) - y.mean(), np.ones(100), folds)
    assert not noise.helps
    assert (
        np.corrcoef(X @ noise.coef[:, 0], y[:, 0])[0, 1]
        > 0.7
        > 0.3
        > np.corrcoef(noise.out_of_fold[:, 0], y[:, 0])[0, 1]
    )
    assert ridge_scores(X[:, :5], X[:, :1] - X[:, :1].mean(), np.ones(100), folds).helps
