import hashlib
import json
import re
import struct
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from samples import HEADER, as_csv, customers, mixed, write

import nearkin
from nearkin import InputError

RELEASED = Path(__file__).parent / "released"


def resealed(content):
    return content[:-32] + hashlib.sha256(content[:-32]).digest()


@pytest.mark.parametrize("options", [{}, {"plain": True}, {"radius": 9.0, "metric": "manhattan"}])
@pytest.mark.parametrize("classes", [True, False])
def test_a_loaded_model_gives_identical_predictions(classes, options, tmp_path, random):
    frame = pl.DataFrame(mixed(random, 300, classes))
    model = nearkin.fit(frame[:250], **options)
    model.save(tmp_path / "m.nearkin")
    loaded = nearkin.load(tmp_path / "m.nearkin")
    assert loaded.predict(frame[250:], level=0.8).equals(model.predict(frame[250:], level=0.8))
    assert loaded.explain(frame[-1]).to_dict() == model.explain(frame[-1]).to_dict()


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.nearkin")), ids=lambda path: path.stem)
@pytest.mark.parametrize("saved_again", [False, True])
def test_every_released_format_still_opens(path, saved_again, tmp_path):
    """Never regenerate these files. A new format version adds its own."""
    model = nearkin.load(path)
    if saved_again:
        model.save(tmp_path / "again.nearkin")
        model = nearkin.load(tmp_path / "again.nearkin")
    new = own if (own := path.with_suffix(".csv")).exists() else RELEASED / "new.csv"
    found, expected = model.predict(new, level=0.8), json.loads(path.with_suffix(".json").read_text())
    assert_frame_equal(found[list(expected)], pl.DataFrame(expected), check_dtypes=False, rel_tol=1e-5)


def test_only_the_columns_in_use_travel_with_a_model(tmp_path):
    rows = [
        [f"ref-{at}x", *row[1:5], f"Ms Private {at}", f"Hidden{at % 2}", row[5]] for at, row in enumerate(customers())
    ]
    path = write(tmp_path, as_csv(rows, [*HEADER[:5], "person", "secret", "plan"]), "confidential.csv")
    nearkin.fit(path, ignore="secret").save(tmp_path / "m.nearkin")
    assert not re.search(rb"ref-|Private|Hidden|secret|person|confidential", (tmp_path / "m.nearkin").read_bytes())
    nearkin.fit(path, id="id").save(tmp_path / "m.nearkin")
    assert nearkin.load(tmp_path / "m.nearkin").explain(pl.read_csv(path)[0]).neighbours[0].name.startswith("ref-")
    with pytest.raises(InputError, match="one of the inputs"):
        nearkin.fit(path).save(path)


def test_nothing_of_a_row_with_no_target_travels_with_a_model(tmp_path):
    table = {"team": ["a", "b"] * 10 + ["WITHDRAWN"], "x": [*range(0, 60, 3), 987_654], "y": ["p", "q"] * 10 + [None]}
    nearkin.fit(table).save(tmp_path / "all.nearkin")
    nearkin.fit({name: cells[:-1] for name, cells in table.items()}).save(tmp_path / "kept.nearkin")
    assert (tmp_path / "all.nearkin").read_bytes() == (tmp_path / "kept.nearkin").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-9], "truncated"),
        (lambda content: content[:10], "truncated"),
        (lambda content: content + b"x", "bytes added"),
        (lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:], "damaged or was altered"),
        (lambda content: content[:8] + b"\x63" + content[9:], "version 99.*Upgrade"),
        (lambda content: content[:20] + struct.pack("<Q", 1 << 50) + content[28:], "over the limit"),
        (lambda content: b"\x80\x04cos\nsystem\n", "not a nearkin model"),
    ],
)
def test_a_bad_file_gets_a_clear_error(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        nearkin.load(write(tmp_path, change((RELEASED / "1-classes.nearkin").read_bytes())))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["1-classes", "1-values"])
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_file_altered_with_a_fresh_checksum_raises_only_our_own_error(name, saved_again, tmp_path):
    path, outcomes = RELEASED / f"{name}.nearkin", set()
    if saved_again:
        nearkin.load(path).save(path := tmp_path / "again.nearkin")
    whole = path.read_bytes()
    digits = [found.start() for found in re.finditer(rb"\d", whole[: 28 + struct.unpack("<Q", whole[12:20])[0]])]
    in_description = st.tuples(st.sampled_from(digits), st.sampled_from(b"0123456789-"))

    @given(in_description | st.tuples(st.integers(28, len(whole) - 33), st.integers(0, 255)))
    def load_altered(change):
        content = bytearray(whole)
        content[change[0]] = change[1]
        try:
            nearkin.load(write(tmp_path, resealed(bytes(content)))).predict(RELEASED / "new.csv", level=0.8)
            outcomes.add("opened")
        except InputError:
            outcomes.add("refused")

    load_altered()
    assert outcomes == {"opened", "refused"}
