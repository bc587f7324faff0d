import pytest

from tfpoint import io
from tfpoint.errors import InputError


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes under a name, and returns the path."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def refusal():
    """The message with which a file is refused, which must be one line that names it."""

    def message(path, **options):
        with pytest.raises(InputError) as caught:
            io.read(path, **options)
        assert path.name in str(caught.value)
        assert str(caught.value).isprintable()
        return str(caught.value)

    return message
