"""Ed25519 keys, in the files that `driftline keygen` writes."""

import contextlib
import json
import os
import tempfile
import warnings
from pathlib import Path
from typing import Self

from nacl.signing import SigningKey

FORMAT = 1


class KeyFileError(ValueError):
    """A file does not hold a key."""


class SecretKey:
    def __init__(self, seed: bytes) -> None:
        self._key = SigningKey(seed)

    def __repr__(self) -> str:
        return f"<SecretKey of {self.public_key}>"

    @property
    def public_key(self) -> str:
        """In hex, for the actor's `public_keys` in the key registry."""
        return bytes(self._key.verify_key).hex()

    def sign(self, tag: bytes, content: bytes) -> bytes:
        """Signs `tag` followed by `content`. Each use of a key has its own tag."""
        return self._key.sign(tag + content).signature

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(32))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Warns if every user can read the file."""
        path = Path(path)
        # The parser's own error could quote the secret.
        with contextlib.suppress(ValueError, KeyError, TypeError):
            contents = json.loads(path.read_bytes())
            if contents["format"] == FORMAT:
                key = cls(bytes.fromhex(contents["seed"]))
                if os.name == "posix" and path.stat().st_mode & 0o004:
                    warnings.warn(f"{path}: every user can read this secret key; run `chmod 600` on it", stacklevel=2)
                return key
        raise KeyFileError(f"{path}: not a key file of format {FORMAT}; `driftline keygen` writes one")

    @classmethod
    def load_or_create(cls, path: str | os.PathLike[str]) -> Self:
        """For a device that makes its own key when it first starts."""
        if not Path(path).exists():
            with contextlib.suppress(FileExistsError):
                cls.generate().save(path)
        return cls.load(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a new file that only its owner can read. It never replaces one."""
        folder = Path(path).absolute().parent
        contents = {"format": FORMAT, "seed": bytes(self._key).hex(), "public_key": self.public_key}
        # The file gets its name only when it is whole, so that a power cut cannot leave half a key.
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".key") as draft:
            draft.write(json.dumps(contents, separators=(",", ":")).encode() + b"\n")
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
        if os.name == "posix":
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
