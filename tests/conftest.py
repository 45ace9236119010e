import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

# Seeded, so that a run can be repeated. NEARKIN_FUZZ sets the number of examples.
settings.register_profile(
    "nearkin", max_examples=int(os.environ.get("NEARKIN_FUZZ", 40)), deadline=None, derandomize=True
)
settings.load_profile("nearkin")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets. Tests that need it are skipped without it."""
    folder = Path(os.environ.get("NEARKIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set NEARKIN_DATA to the folder of public data sets")
    return folder
