"""Keep a crawl folder in S3, or in a service that speaks its protocol."""

from __future__ import annotations

import contextlib
import errno
import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TypeVar

from botocore.exceptions import BotoCoreError, ClientError
from s3fs import S3FileSystem

from pipeline.core.errors import WavecrawlError
from pipeline.core.tasks import digest
from pipeline.store import bucket_lock
from pipeline.store.files import Data, Files

T = TypeVar("T")
_AT_ONCE = 16  # requests to the bucket
_KEYS_IN_A_DELETE = 1000  # S3's limit
#: The log is uploaded at this interval, or at a longer one that keeps to this rate.
_LOG_SECONDS = 10.0
_LOG_BYTES_PER_SECOND = 100_000


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    """Turn each failure into an OSError with a `strerror`, as `Files` promises."""
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise OSError(errno.EIO, str(error)) from error
    except ValueError as error:
        if "endpoint" not in str(error).lower():
            raise
        raise OSError(errno.EIO, "AWS_ENDPOINT_URL must look like http(s)://host:port") from None
    except OSError as error:
        error.strerror = error.strerror or str(error)
        raise


class Bucket(Files):
    """Keeps files in a bucket. It finds the endpoint and credentials as AWS's own tools do."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lease: bucket_lock.Lease | None = None
        self._moved: list[str] = []  # the keys that `tidy_up` is to delete
        self._fs = S3FileSystem(
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={"max_pool_connections": _AT_ONCE + 4, "retries": {"max_attempts": 2}},
        )

    def __str__(self) -> str:
        return f"s3://{self._path}"

    def locate(self, name: str) -> str:
        return f"s3://{self._path}/{name}".rstrip("/")

    def local_path(self, name: str) -> None:
        return None

    def identity(self) -> str:
        """Return a digest of what chooses the endpoint and the account.

        A worker that is set up otherwise must not look for the bucket, which may be another's.
        """
        names = ("ENDPOINT_URL", "ENDPOINT_URL_S3", "PROFILE", "ACCESS_KEY_ID", "CONFIG_FILE")
        path = os.path.expanduser(os.environ.get("AWS_CONFIG_FILE", "~/.aws/config"))
        config = Path(path).read_bytes().hex() if os.path.isfile(path) else None
        return digest([os.environ.get(f"AWS_{name}") for name in names], config)

    @_as_os_errors()
    def exists(self, name: str) -> bool:
        try:  # fsspec's own `exists` takes a failure for a no
            return bool(self._fs.info(self.locate(name))["type"] == "file")
        except FileNotFoundError:
            return False

    @_as_os_errors()
    def names(self, folder: str = "") -> list[str]:
        try:
            paths = self._fs.ls(self.locate(folder), detail=False)
        except FileNotFoundError:
            return []
        # Some tools mark a folder with an empty object, whose name ends in a slash.
        return sorted({path.rpartition("/")[2] for path in paths} - {""})

    @_as_os_errors()
    def read(self, name: str) -> bytes:
        return bytes(self._fs.cat_file(self.locate(name)))

    @_as_os_errors()
    def open(self, name: str) -> IO[bytes]:
        file: IO[bytes] = self._fs.open(self.locate(name), cache_type="none")
        return file

    def make_folder(self, name: str) -> None:
        """Do nothing, since a folder in a bucket is only the start of some names."""

    @_as_os_errors()
    def write(self, name: str, data: Data) -> None:
        self._fs.pipe_file(self.locate(name), bytes(data))

    put = write

    def scratch_folder(self) -> str:
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = os.path.join(cache, "wavecrawl", digest(self._path))
        os.makedirs(folder, 0o700, exist_ok=True)
        return folder

    @_as_os_errors()
    def put_file(self, name: str, path: str) -> None:
        self._fs.put_file(path, self.locate(name), chunksize=16 << 20, max_concurrency=4)
        os.unlink(path)

    @_as_os_errors()
    def create(self, name: str, data: bytes) -> None:
        """Write a new file. Raise FileExistsError if another writer has been first."""
        self._fs.pipe_file(self.locate(name), data, mode="create")

    @_as_os_errors()
    def move(self, source: str, target: str) -> None:
        """Copy an object in one request. `cp_file` would first ask for its size."""
        bucket, source_key, _ = self._fs.split_path(self.locate(source))
        _, target_key, _ = self._fs.split_path(self.locate(target))
        origin = {"Bucket": bucket, "Key": source_key}
        self._fs.call_s3("copy_object", Bucket=bucket, Key=target_key, CopySource=origin)
        self._moved.append(source_key)

    @_as_os_errors()
    def tidy_up(self) -> None:
        bucket = self._path.partition("/")[0]
        while keys := self._moved[:_KEYS_IN_A_DELETE]:
            del self._moved[:_KEYS_IN_A_DELETE]
            objects = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            try:
                self._fs.call_s3("delete_objects", Bucket=bucket, Delete=objects)
            except OSError:  # some services can only delete one object at a time
                self.each(self._fs.rm_file, [f"{bucket}/{key}" for key in keys])

    @_as_os_errors()
    def remove(self, name: str) -> None:
        # Not `rm`, which would take brackets and stars in the folder's name for a pattern.
        self.each(self._fs.rm_file, self._fs.find(self.locate(name)))

    def sync(self, folders: Iterable[str]) -> None:
        """Do nothing, since an object is durable once it has been accepted."""

    @contextlib.contextmanager
    def appending(self, name: str) -> Iterator[str]:
        """Yield a local file that is uploaded whole now and then, since an object cannot grow."""
        ended = threading.Event()
        with tempfile.NamedTemporaryFile(prefix="wavecrawl-log-") as file:
            with contextlib.suppress(FileNotFoundError):
                Path(file.name).write_bytes(self.read(name))

            def keep_sending() -> None:
                sent = 0
                is_last = False
                while not is_last:
                    is_last = ended.wait(max(_LOG_SECONDS, sent / _LOG_BYTES_PER_SECOND))
                    with contextlib.suppress(OSError, WavecrawlError):  # commits report these
                        size = os.path.getsize(file.name)
                        if size > sent and self._lease:
                            self._lease.check()
                            self.write(name, Path(file.name).read_bytes())
                            sent = size

            sender = threading.Thread(target=keep_sending, daemon=True)
            sender.start()
            try:
                yield file.name
            finally:
                ended.set()
                sender.join()

    def lock(self, name: str) -> bucket_lock.Lease:
        self._lease = bucket_lock.Lease(self, f"{name}s", self.create)
        return self._lease

    def is_locked(self, name: str) -> bool:
        return bucket_lock.is_held(self, f"{name}s")

    def each(self, operation: Callable[[T], object], items: Iterable[T]) -> None:
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(operation, items))
