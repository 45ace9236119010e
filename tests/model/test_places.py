"""The haversine distance on tables."""

import pytest

import nearkin
from nearkin import InputError, Note

EARTH_KM = 6371


@pytest.mark.parametrize(
    ("east", "north"), [("longitude", "latitude"), ("LNG", "Lat"), ("x", "y"), ("shopLon", "north")]
)
def test_the_columns_are_found_by_name(east, north):
    table = {east: [21.7, 20.0, 3.0], north: [60.0, 61.2, 4.0]}
    found = nearkin.similar(table, {north: 60, east: 20}, metric="haversine", k=2)
    assert (found["distance"] * EARTH_KM).round().to_list() == [95, 133]


def test_degrees_near_the_equator_are_degrees():
    table = {"lat": [0.3, 0.4, -1.3], "lon": [32.6, 33.2, 36.8], "height": [1.5, 2.5, 9.5], "land": ["UG", "UG", "KE"]}
    with pytest.warns(Note, match="only 'lat' and 'lon', not 'height'"):
        model = nearkin.fit(table, metric="haversine", k=1)
    assert round(model.explain({"lat": -0.3, "lon": 36.8}).neighbours[0].distance * EARTH_KM) == 111


def test_radians_stay_radians():
    found = nearkin.similar({"a": [0.5, 1.0], "b": [2.0, 3.0]}, {"a": 0.6, "b": 2.0}, metric="haversine", k=1)
    assert found["distance"].item() == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"a": [103.8, 104.1], "b": [1.3, 1.1]}, "'a' is taken as the latitude"),
        ({"a": [1.5, 2.5], "b": [1.5, 2.5], "c": [1.5, 2.5]}, "one latitude and one longitude"),
    ],
)
def test_columns_that_cannot_be_placed_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        nearkin.similar(table, table, metric="haversine")
