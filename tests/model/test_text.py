"""Columns of text and of vectors, in the model and in `similar`."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import write

import nearkin
from nearkin import InputError, Note

SCRIPTS = {
    "latin": (["refund", "broken"], ["thanks", "lovely"], " "),
    "cyrillic": (["возврат", "сломано"], ["спасибо", "чудесно"], " "),
    "chinese": (["退款", "坏了"], ["谢谢", "很好"], ""),
    "hindi": (["वापसी", "टूटा"], ["धन्यवाद", "सुंदर"], " "),
}


def filler(random, count, letters="abcdefghij"):
    return ["".join(random.choice(list(letters), 4)) for _ in range(count)]


def reviews(random, count, script="latin"):
    *moods, space = SCRIPTS[script]
    words = filler(random, 60, "的一是在不有人这中大" if script == "chinese" else "abcdefghij")
    y = random.integers(2, size=count)
    texts = [space.join(random.permutation([*random.choice(words, 7), random.choice(moods[mood])])) for mood in y]
    return pl.DataFrame({"review": texts, "x": random.normal(size=count), "y": y})


@pytest.mark.parametrize("script", SCRIPTS)
def test_words_decide_in_any_script(script, random, tmp_path):
    frame = reviews(random, 400, script)
    model = nearkin.fit(frame[:300])
    found = model.predict(frame[300:])
    assert (found["prediction"] == frame["y"][300:]).mean() > 0.95
    model.save(tmp_path / "m.nearkin")
    assert nearkin.load(tmp_path / "m.nearkin").predict(frame[300:]).equals(found)
    assert (
        nearkin.fit(frame[:300].reverse()[:, [1, 0, 2]]).predict(frame[300:])["prediction"].equals(found["prediction"])
    )


def test_a_table_of_text_alone_is_scored():
    texts = [f"claim your free prize number {at}" if at % 2 else f"see you at the station at {at}" for at in range(40)]
    table = {"label": ["ham", "spam"] * 20, "text": texts}
    assert nearkin.evaluate(table, "label").accuracy == 1
    assert nearkin.fit(table, "label", plain=True).predict({"text": "a FREE prize"})["prediction"].item() == "spam"


def test_random_labels_on_text_score_as_chance(random):
    frame = reviews(random, 600).drop("x").with_columns(y=random.permutation(600) % 2)
    assert abs(nearkin.evaluate(frame).accuracy - 0.5) < 0.06


def test_names_with_typos_and_tags_find_their_like(random):
    brands, tags = (
        ["".join(pair) for pair in zip(filler(random, 40), filler(random, 40), strict=True)],
        filler(random, 12),
    )
    brand, chosen = random.integers(40, size=900), random.random((900, 12)) < 0.3
    typed = [
        brands[at][:cut] + "x" + brands[at][cut + 1 :]
        for at, cut in zip(brand, random.integers(8, size=900), strict=True)
    ]
    listed = ["|".join(np.array(tags)[row]) for row in chosen]
    frame = pl.DataFrame({"brand": typed, "tags": listed, "y": (brand % 5 + chosen @ random.normal(size=12)) + 0.5})
    found = nearkin.fit(frame[:700]).predict(frame[700:])["prediction"]
    assert (found - frame["y"][700:]).std() < 0.35 * frame["y"].std()


def test_text_that_does_not_help_is_dropped_and_not_stored(random, tmp_path):
    frame = reviews(random, 400).with_columns(y=pl.col("x") * 2 + random.normal(size=400))
    with pytest.warns(Note, match="'review' .free text"):
        nearkin.fit(frame).save(tmp_path / "with.nearkin")
    assert not re.search(b"refund|review", (tmp_path / "with.nearkin").read_bytes())
    assert nearkin.fit(frame, kind={"review": "text"}).features == ["review", "x"]


def test_new_rows_may_leave_text_out_but_not_misspell_it(random):
    model = nearkin.fit(frame := reviews(random, 200))
    with pytest.warns(Note, match="With no 'review'"):
        assert model.predict(frame.select("x"))["prediction"].null_count() == 0
    with pytest.raises(InputError, match="Did you mean 'review'"):
        model.predict(frame.rename({"review": "reveiw"}))


def test_an_explanation_shows_the_words_that_matched_and_a_report_shows_none(random):
    from nearkin.model.preparing import prepare
    from nearkin.options import Options
    from nearkin.report.page import render

    frame = reviews(random, 200)
    why = nearkin.fit(frame).explain({"review": "Refund, please: it is BROKEN", "x": 0})
    assert set(why.neighbours[0].shared_words["review"]) & {"refund", "broken"}
    assert "words in common" in repr(why)
    assert not re.search("refund|broken|thanks|lovely", render(*prepare(frame, Options())))


def test_similar_compares_text_exactly_and_a_gap_is_no_likeness():
    plots = [
        "a cartel smuggles cocaine",
        "a baker wins a contest",
        None,
        "police chase a cocaine cartel",
        "a dog at sea",
    ]
    table = {"plot": [*plots, "two cafés compete"], "year": [2001.0] * 5 + [2002]}
    options = {"kind": {"plot": "text"}, "k": 2}
    found = nearkin.similar(table, {"plot": plots[0], "year": 2001}, **options)
    assert found["line"].to_list() == [1, 4]
    assert found["distance"][0] == 0
    assert nearkin.similar(table, {"plot": "CAFES"}, **options)["line"][0] == 6
    assert nearkin.similar(table, {"plot": "ъъъ"}, **options)["distance"].min() == pytest.approx(2**0.5)
    assert nearkin.similar(table, {"plot": None, "year": 2001}, **options)["distance"].to_list() == [0, 0]


def test_the_rows_nearest_to_narcos_are_about_the_drug_trade(data):
    found = nearkin.similar(data / "jobs" / "netflix.csv.gz", {"title": "Narcos"})
    assert found["description"].str.contains("(?i)drug|cartel|narco").sum() >= 4


def embedded(random, count=400, width=60):
    y = random.integers(4, size=count)
    return (random.normal(size=(4, width))[y] + 1.5 * random.normal(size=(count, width))).round(3), y


@pytest.mark.parametrize("form", ["array", "list", "pandas", "csv"])
def test_a_column_of_lists_is_an_embedding(form, random, tmp_path):
    vectors, y = embedded(random)

    def table(rows, name):
        if form == "pandas":
            return pd.DataFrame({"v": list(vectors[rows]), "y": y[rows]})
        if form == "csv":
            lines = (f'"{vector}",{label}\n' for vector, label in zip(vectors[rows].tolist(), y[rows], strict=True))
            return write(tmp_path, "v,y\n" + "".join(lines), name)
        return pl.DataFrame({"v": vectors[rows] if form == "array" else vectors[rows].tolist(), "y": y[rows]})

    known, new = table(slice(300), "known.csv"), table(slice(300, None), "new.csv")
    nearkin.fit(known).save(tmp_path / "m.nearkin")
    model = nearkin.load(tmp_path / "m.nearkin")
    assert (model.predict(new)["prediction"] == y[300:]).mean() > 0.95
    assert nearkin.similar(model, known, k=1)["distance"].max() == 0
    for metric in "euclidean", "cosine":
        expected = nearkin.Index(vectors[:300], metric).query(vectors[300:], 3)[1] + 1 + (form == "csv")
        assert (
            nearkin.similar(known, new, k=3, ignore="y", metric=metric)["line"].to_list() == expected.ravel().tolist()
        )


def test_a_new_vector_must_have_the_right_length_and_may_be_missing(random):
    vectors, y = embedded(random, 60, 5)
    model = nearkin.fit({"v": vectors.tolist(), "x": random.random(60), "y": y})
    assert model.predict({"v": vectors[0].tolist(), "x": 0.5})["prediction"].item() == y[0]
    assert model.predict({"v": [None, [1.0, 2, 3, 4, None]], "x": [0.5, 0.5]})["unusual"].to_list() == ["v", "v"]
    for cell in [1.0, 2.0], "words":
        with pytest.raises(InputError, match="row 1, column 'v' must be a list of 5 numbers"):
            model.predict({"v": cell, "x": 0.5})


def test_an_answer_with_its_deciding_column_left_out_is_a_guess(random):
    frame = reviews(random, 300)
    found = nearkin.fit(frame).predict({"x": 0.0}, level=0.9)
    assert found["probability"].item() < 0.65
    assert len(found["plausible"].item()) == 2
    amounts = frame.with_columns(y=10 * pl.col("x") + random.normal(size=300), review=random.normal(size=300))
    found = nearkin.fit(amounts).predict({"review": 0.0}, level=0.9)
    assert amounts["y"].is_between(found["low"].item(), found["high"].item()).mean() > 0.85
