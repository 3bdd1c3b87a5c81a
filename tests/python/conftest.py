import pytest


@pytest.fixture(scope="module", autouse=True)
def package_environment(dlc):
    """The package finds the build's compiler, and parallel workers share its cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DLC_COMPILER", str(dlc.path))
        patch.setenv("XDG_CACHE_HOME", str(dlc.cache))
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
