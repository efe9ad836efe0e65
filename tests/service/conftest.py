import pytest

from qareid.runtime import Gallery
from qareid.runtime.synthetic import render_camera_folder

from services import Hook, served


@pytest.fixture(scope="session")
def site(tmp_path_factory, engine):
    """A gallery's folder, which tests do not change."""
    folder = tmp_path_factory.mktemp("site")
    render_camera_folder(folder / "cameras", people=3)
    with Gallery(folder / "gallery", engine) as gallery:
        gallery.run(folder / "cameras")
    return folder / "gallery"


@pytest.fixture(scope="module")
def shared(site, engine, detector):
    with served(site, engine, detector=detector) as client:
        yield client


@pytest.fixture
def client(gallery, engine):
    """Of an empty gallery, which `gallery` has open beside it."""
    with served(gallery.store.folder, engine) as client:
        yield client


@pytest.fixture
def hook():
    with Hook() as server:
        yield server
