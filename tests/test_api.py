"""What an editor and `help` show."""

import inspect
from dataclasses import fields

import pytest

import nearkin
from nearkin.options import ColumnKeywords, ColumnOptions, Keywords, Options, ReadKeywords, ReadOptions


@pytest.mark.parametrize(
    ("keywords", "options"), [(Keywords, Options), (ColumnKeywords, ColumnOptions), (ReadKeywords, ReadOptions)]
)
def test_completion_offers_every_option(keywords, options):
    assert set(keywords.__annotations__) == {option.name for option in fields(options)} - {"target"}


@pytest.mark.parametrize("name", ["fit", "evaluate", "audit", "similar"])
def test_help_shows_every_option_with_its_meaning(name):
    function = getattr(nearkin, name)
    for option in fields(Options):
        assert option.name in inspect.signature(function).parameters
        assert f"{option.name}:" in function.__doc__


def test_a_model_and_an_index_show_only_what_users_call():
    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    model = nearkin.fit({"x": [1.0, 2], "y": ["a", "b"]})
    assert public(model) == {
        "predict",
        "explain",
        "save",
        "update",
        "importance",
        "target",
        "task",
        "features",
        "notes",
    }
    assert public(nearkin.Index([[1.0]])) == {
        "query",
        "within",
        "map_within",
        "count",
        "pairs",
        "add",
        "remove",
        "rows",
        "save",
        "load",
        "threads",
        "parameters",
        "work",
    }
