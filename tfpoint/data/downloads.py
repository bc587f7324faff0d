"""Fetches a benchmark's archive into the cache, once."""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfpoint.data.cache import cached_folder, require_space
from tfpoint.data.progress import progress_bar
from tfpoint.errors import InputError

CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class Archive:
    """A zip file, and the URLs of folders that hold it, to try in turn."""

    name: str
    sha256: str
    mirrors: tuple[str, ...]

    def fetch(self) -> Path:
        """The folder into which it is unpacked."""
        return cached_folder(Path(self.name).stem, self.sha256[:12], self._unpack)

    def _unpack(self, folder: Path) -> None:
        path = self._download(folder)
        with zipfile.ZipFile(path) as archive, progress_bar("Unpacking") as advance:
            members = archive.infolist()
            size = sum(member.file_size for member in members)
            require_space(folder, size, self.name)
            for member in members:
                archive.extract(member, folder)
                advance(member.file_size, size)
        path.unlink()

    def _download(self, folder: Path) -> Path:
        import pooch
        import requests

        failures = []
        for mirror in self.mirrors:
            url = f"{mirror}/{self.name}"
            try:
                with progress_bar("Downloading") as advance:
                    downloader = pooch.HTTPDownloader(_Bar(advance), CHUNK_BYTES)
                    pooch.retrieve(url, self.sha256, self.name, folder, downloader=downloader)
                return folder / self.name
            except requests.exceptions.ChunkedEncodingError:
                failures.append(f"{url} was cut short")
            except requests.HTTPError as error:
                failures.append(f"{url} refused ({error})")
            except requests.RequestException as error:
                failures.append(f"{url} did not answer in full ({type(error).__name__})")
            except ValueError:
                failures.append(f"{url} sent something else, or only a part (wrong checksum)")
        raise InputError(
            f"Cannot download {self.name}: {'; '.join(failures)}. Try again, or fetch and unpack "
            "it yourself and give the folder's path."
        )


@dataclass
class _Bar:
    """What pooch expects of a progress bar."""

    advance: Callable[[int, int | None], None]
    total: int = 0

    def update(self, amount: int) -> None:
        self.advance(amount, self.total or None)

    def reset(self) -> None:
        pass

    def close(self) -> None:
        pass
