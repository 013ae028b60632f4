"""Programs that not every machine has."""

import os
import shutil

import pytest


def installed(name: str) -> str:
    """Its path. A test that needs it is skipped without it."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not installed")
