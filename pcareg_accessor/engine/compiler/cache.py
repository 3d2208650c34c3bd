"""The disk cache of compiled functions: one checksummed file for each function, variant and CPU."""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from ...validation import require_attributes


@functools.cache
def _hash_engine_source() -> int:
    """numba checks only the file that holds a cached function, not those of its callees."""
    paths = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


class _CacheFile:
    """Replaces numba's index file, in which concurrent writers can mix up each other's entries."""

    def __init__(self, directory: str, function: Callable[..., object]) -> None:
        self._prefix = Path(directory, f"{function.__module__}.{function.__name__}")
        self._source_hash = zlib.crc32(Path(function.__code__.co_filename).read_bytes())

    def _get_path(self, key: object) -> Path:
        """`key` holds the signature and the CPU's name and features."""
        versions = sys.version, numba.__version__, llvmlite.__version__
        identity = repr((key, versions, self._source_hash, _hash_engine_source()))
        return Path(f"{self._prefix}-{hashlib.sha256(identity.encode()).hexdigest()[:20]}.nbc")

    def load(self, key: object) -> object:
        with contextlib.suppress(OSError):
            content = self._get_path(key).read_bytes()
            if content[4:] and content[:4] == zlib.crc32(content[4:]).to_bytes(4):
                return pickle.loads(content[4:])
        return None

    def save(self, key: object, compiled: object) -> None:
        payload, path = dumps(compiled), self._get_path(key)
        temporary = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        try:
            temporary.write_bytes(zlib.crc32(payload).to_bytes(4) + payload)
            os.replace(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)


class KernelCache(FunctionCache):
    """A cache whose failures cost only a recompilation."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        require_attributes(self, "_cache_file")
        self._cache_file = _CacheFile(self.cache_path, function)

    def save_overload(self, signature: object, compiled: object) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
