import os
from pathlib import Path

import numpy as np
import pytest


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
