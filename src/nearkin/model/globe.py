"""The two columns that the haversine distance compares."""

import re

from nearkin.errors import InputError
from nearkin.tables.cells import listing, quote
from nearkin.tables.columns import Column

LATITUDE = re.compile(r"(?i)(?:^|[\W_])(?:lat|y)(?:$|[\W_\d])|latitud|(?-i:[a-z]Lat$)")
LONGITUDE = re.compile(r"(?i)(?:^|[\W_])(?:lon|lng|long|x)(?:$|[\W_\d])|longitud|(?-i:[a-z]L(?:on|ng|ong)$)")


def latitude_and_longitude(features: tuple[Column, ...], notes: list[str]) -> tuple[Column, Column]:
    """By their names. Two columns whose names say nothing are taken in that order."""
    numbers = [column for column in features if column.kind == "number"]
    north, east = ([column for column in numbers if name.search(column.name)] for name in (LATITUDE, LONGITUDE))
    if len(numbers) == len(features) == 2:
        north = north or [column for column in numbers if column not in east][:1]
        east = east or [column for column in numbers if column not in north]
    if len(north) != 1 or len(east) != 1 or north == east:
        raise InputError(
            f"Haversine needs one latitude and one longitude among {listing([c.name for c in features])}. "
            "Give them those names, and --ignore any second pair."
        )
    for column, word, limit in (north[0], "latitude", 90), (east[0], "longitude", 360):
        if (largest := max(column.high, -column.low)) > limit:
            raise InputError(
                f"{quote(column.name)} is taken as the {word} in degrees, but reaches {largest:g}. "
                "Name the columns latitude and longitude, and check their values."
            )
    if others := [column.name for column in features if column not in (*north, *east)]:
        notes.append(
            f"Haversine compares only {quote(north[0].name)} and {quote(east[0].name)}, not {listing(others)}."
        )
    return north[0], east[0]
