"""Seals: a chain of manifests that fixes each record file's bytes, so that a later change shows."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

from forecast_assets.errors import ForecastError
from forecast_assets.store.database import Database
from forecast_assets.store.files import SEED_FILE, Files
from forecast_assets.store.manifests import FileListing, Manifest, hash_in, sha256
from forecast_assets.store.verification import Problem, Verification, verify
from forecast_assets.utils.clock import utc_now
from forecast_assets.utils.unicode import valid_text

__all__ = ["Problem", "Report", "Verification", "seal", "verify"]

# The name under which `Verification` was first exported.
Report = Verification

# After processes have written at once, the newest manifest's listing may be out of date while an earlier one's holds.
_SHORTCUTS_TRIED = 8


def seal(store: Database) -> str | None:
    """Seal every file that is not sealed yet, whoever wrote it. Returns the new head, or None if there was no file."""
    files = store.files
    # Read before the listing, so that every file written by this instant is in the seal.
    now = utc_now()
    listing = FileListing.of(files)
    names = listing.manifests + listing.records
    covered = _known_to_be_sealed(files, listing)
    recent = [name for name in listing.manifests if name not in covered]

    with ThreadPoolExecutor(8) as pool:
        # A damaged manifest must not stop the day's capture. It stays in the chain, where `verify` reports it.
        manifests = [found for found in pool.map(lambda name: Manifest.read(files, name), recent) if found]
        sealed = covered.union(*(manifest.files for manifest in manifests))
        new = [name for name in listing.records if name not in sealed]
        if all(name.endswith(SEED_FILE) for name in new):
            return None
        hashes = dict(zip(new, pool.map(lambda name: _hash_of(files, name), new), strict=True))

    heads = set(map(hash_in, recent)).difference(*(manifest.parents for manifest in manifests))
    return Manifest(
        sealed_at=now,
        parents=tuple(sorted(heads)),
        files=hashes,
        through=max(map(_base, names)),
        listing=_fingerprint(names),
    ).write(files)


def _known_to_be_sealed(files: Files, listing: FileListing) -> set[str]:
    """The names that a recent manifest vouches for. Empty if none can, and then every manifest has to be read."""
    for name in reversed(listing.manifests[-_SHORTCUTS_TRIED:]):
        if manifest := Manifest.read(files, name):
            through = manifest.through
            earlier = [other for other in listing.manifests + listing.records if _base(other) <= through]
            if _fingerprint(earlier) == manifest.listing:
                return set(earlier)
    return set()


def _base(name: str) -> str:
    return name.rpartition("/")[2]


def _fingerprint(names: list[str]) -> str:
    return sha256(valid_text("\n".join(names)).encode())


def _hash_of(files: Files, name: str) -> str:
    try:
        with files.fs.open(files.path(name), "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ForecastError(
            f"Cannot read {files.address(name)} to seal it: {error.strerror or error}. The next run tries again."
        ) from error
