import os
from pathlib import Path

import pytest

from oncobench.workflow.garbage import collect_garbage_seldom

# Two workers share two cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
os.environ.setdefault("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "1")
collect_garbage_seldom()


def pytest_collection_modifyitems(items):
    """A worker takes a whole file, so a long one that started last would leave the other worker idle."""
    items.sort(key=lambda item: item.path.name not in ("test_freshness.py", "test_workflow.py"))


@pytest.fixture(scope="session")
def real_data():
    folder = os.getenv("ONCOBENCH_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set ONCOBENCH_TEST_DATA to the folder that docs/architecture.md describes")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    from tests.stages import MammographyCohort

    return MammographyCohort.generate(tmp_path_factory.mktemp("phantoms"), patients=200, faithfulness_images=20)


@pytest.fixture(scope="session")
def few_phantoms(tmp_path_factory):
    from tests.stages import MammographyCohort

    return MammographyCohort.generate(tmp_path_factory.mktemp("few"), patients=30)
