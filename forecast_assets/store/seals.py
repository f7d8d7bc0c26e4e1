"""Seals: a chain of manifests that fixes each record file's bytes, and the check that shows any later change."""

import bisect
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from forecast_assets.errors import ForecastError
from forecast_assets.store.database import Database
from forecast_assets.store.files import SEED_FILE, Files
from forecast_assets.store.manifests import FOLDER, FileListing, Manifest, hash_in, sha256, time_in
from forecast_assets.store.sql import file_list, read
from forecast_assets.store.tables import all_tables
from forecast_assets.utils.clock import as_utc, utc_now
from forecast_assets.utils.unicode import valid_text

# After processes have written at once, the newest manifest's listing may be out of date while an earlier one's holds.
_SHORTCUTS_TRIED = 8
# A file is stamped just before it is written, and machines' clocks differ: another's seal may miss it by this much.
GRACE = timedelta(minutes=15)
# A run may hold what it has captured for hours before it writes it.
CAPTURE_GRACE = timedelta(days=1)
_CAPTURE_TIMES = ("captured_at", "quoted_at")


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


@dataclass(frozen=True, order=True)
class Problem:
    """`kind` is changed, missing, unreadable or back-dated. `name` is a record's or seal's name, or a copy's path."""

    name: str
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.name} ({self.detail})"


@dataclass(frozen=True)
class Verification:
    """`heads` are the seals that none follows, newest first: one, unless the last were written at the same time."""

    heads: tuple[str, ...]
    seals: int
    files: int
    unsealed: tuple[str, ...]
    problems: tuple[Problem, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def head(self) -> str | None:
        return self.heads[0] if self.heads else None


def verify(store: Database | Files, head: str | None = None) -> Verification:
    """Check every manifest and record file. `head` is a hash published earlier, which the chain must still hold.

    It reads every file, and writes nothing.
    """
    files = store if isinstance(store, Files) else store.files
    wanted = None if head is None else head.strip().lower()
    if wanted is not None and not re.fullmatch(r"[0-9a-f]{16,64}", wanted):
        raise ForecastError(f"A head is a seal's hash, or at least its first 16 hexadecimal digits, not {head!r}.")
    listing = FileListing.of(files)
    imports = _imports(files, listing)
    with ThreadPoolExecutor(4) as pool:
        manifests = pool.map(lambda name: Manifest.read(files, name), listing.manifests)
        chain = _Chain(dict(zip(listing.manifests, manifests, strict=True)), wanted)
        found = pool.map(lambda name: _check_file(files, name, chain, imports), listing.records)
        problems = [*chain.problems(), *filter(None, found)]
    gone = chain.sealed_by.keys() - set(listing.records)
    problems += [Problem(name, "missing", f"sealed {_shown(chain.sealed_by[name][0].sealed_at)}") for name in gone]
    if isinstance(store, Database):
        problems += _check_copies(store, {problem.name for problem in problems})
    return Verification(
        heads=chain.heads,
        seals=len(listing.manifests),
        files=len(chain.sealed_by),
        unsealed=tuple(n for n in listing.records if n not in chain.sealed_by and not n.endswith(SEED_FILE)),
        problems=tuple(sorted(problems)),
    )


class _Chain:
    """The manifests by hash, and which of them took in each file and each other manifest."""

    def __init__(self, read: dict[str, Manifest | None], wanted: str | None) -> None:
        self.names = {hash_in(name): name for name in read}
        self.sound = {hash_in(name): manifest for name, manifest in read.items() if manifest}
        self.times = sorted(manifest.sealed_at for manifest in self.sound.values())
        self.sealed_by: dict[str, list[Manifest]] = defaultdict(list)
        self.children: dict[str, list[Manifest]] = defaultdict(list)
        for manifest in self.sound.values():
            for name in manifest.files:
                self.sealed_by[name].append(manifest)
            for parent in manifest.parents:
                self.children[parent].append(manifest)
        self.heads = tuple(seal for seal in reversed(self.sound) if seal not in self.children)
        # With a manifest lost, nobody can tell when its files were sealed.
        self.whole = self.sound.keys() == self.names.keys() | self.children.keys()
        self.wanted = wanted
        self.published = next((m for seal, m in self.sound.items() if wanted and seal.startswith(wanted)), None)
        self.published_files = self._files_up_to(self.published) if self.published else set()

    def problems(self) -> Iterator[Problem]:
        if self.wanted and not self.published:
            detail = "the published head is not in the chain: the seals were cut short or rewritten"
            yield Problem(f"{FOLDER}/*-{self.wanted}*", "missing", detail)
        for seal in self.children.keys() - self.names.keys():
            yield Problem(f"{FOLDER}/*-{seal}.json", "missing", "a later seal names this manifest as its parent")
        for seal, name in self.names.items():
            if not (manifest := self.sound.get(seal)):
                yield Problem(name, "changed", "the manifest does not match the hash and time in its name")
            elif later := self._passed_over(manifest.sealed_at + GRACE, self.children.get(seal, []), manifest):
                yield _back_dated(name, manifest.sealed_at, later)

    def seal_without(self, name: str, after: datetime) -> datetime | None:
        """The time of a seal that was made after an instant and did not hold the file."""
        if self.whole and self.published and self.published.sealed_at > after and name not in self.published_files:
            return self.published.sealed_at
        takers = self.sealed_by.get(name, [])
        return self._passed_over(after, takers, takers[0] if takers else None)

    def _passed_over(self, after: datetime, takers: list[Manifest], first: Manifest | None) -> datetime | None:
        if not self.whole:
            return None
        place = bisect.bisect_right(self.times, after)
        if place < len(self.times) and (not takers or self.times[place] < takers[0].sealed_at):
            return self.times[place]
        # A seal made with the clock set back still follows its parents.
        before = (self.sound[parent].sealed_at for parent in (first.parents if first else ()))
        return next((moment for moment in before if moment > after), None)

    def _files_up_to(self, last: Manifest) -> set[str]:
        names, seen, waiting = set[str](), set[str](), [last]
        while waiting:
            manifest = waiting.pop()
            names.update(manifest.files)
            waiting += [self.sound[seal] for seal in manifest.parents if seal in self.sound and seal not in seen]
            seen.update(manifest.parents)
        return names


def _check_file(files: Files, name: str, chain: _Chain, imports: pa.Array) -> Problem | None:
    try:
        content = files.read(name)
    except OSError as error:
        return Problem(name, "unreadable", str(error.strerror or error))
    actual = sha256(content)
    for manifest in chain.sealed_by.get(name, []):
        if manifest.files[name] != actual:
            return Problem(name, "changed", f"it differs from what was sealed {_shown(manifest.sealed_at)}")
    try:
        claims = set(_claims(name, content, imports))
    except (OSError, ValueError, KeyError, TypeError, OverflowError, pa.ArrowException):
        return Problem(name, "unreadable", "it is not a whole Parquet file of records")
    if claims and name.endswith(SEED_FILE):
        return Problem(name, "changed", "a table's first file must hold no rows")
    for claimed, grace in sorted(claims):
        if later := chain.seal_without(name, min(claimed, chain.times[-1] if chain.times else claimed) + grace):
            return _back_dated(name, claimed, later)
    return None


def _check_copies(database: Database, faulty: set[str]) -> Iterator[Problem]:
    """Merged copies are outside the seals, but queries read them, so each is compared with the files that it covers."""
    files = database.files
    for table in all_tables().values():
        for copy in files.merged.chosen(table, set(files.of(table)) - faulty):
            sides = file_list([str(copy.path)]), file_list(map(files.address, copy.covers))
            sums = [f"(SELECT [count(*), sum(hash(r))] FROM {read(table, side)} r)" for side in sides]
            same = False
            with database.session("") as session, suppress(duckdb.Error):
                [(same,)] = session.execute(f"SELECT {' = '.join(sums)}").fetchall()
            if not same:
                yield Problem(str(copy.path), "changed", "this merged copy differs from the records: delete it")


def _claims(name: str, content: bytes, imports: pa.Array) -> Iterator[tuple[datetime, timedelta]]:
    """Each time by which a file says that it existed, with the delay that is allowed. Decodes the whole file."""
    if stamped := time_in(name):
        yield stamped, GRACE
    file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    for rows in file.iter_batches(8192, use_threads=False):
        if recorded_at := _earliest(rows["recorded_at"]):
            yield recorded_at, GRACE
        columns = rows.schema.names
        for column in _CAPTURE_TIMES:
            if column in columns and "origin" in columns:
                # An import says openly that its times are another's word. Only live capture claims them as its own.
                live = pc.and_not(pc.equal(rows["origin"], "capture"), pc.is_in(rows["batch_id"], imports))
                if captured_at := _earliest(rows[column].filter(live)):
                    yield captured_at, CAPTURE_GRACE


def _earliest(times: pa.Array) -> datetime | None:
    moment = pc.min(times.cast(pa.timestamp("us"))).as_py()
    return moment and as_utc(moment)


def _imports(files: Files, listing: FileListing) -> pa.Array:
    transactions: list[str] = []
    for name in listing.records:
        if name.startswith("batches/"):
            # A damaged one is named by its own check.
            with suppress(OSError, ValueError, KeyError, pa.ArrowException):
                transactions += map(str, pq.ParquetFile(pa.BufferReader(files.read(name))).read()["batch"].to_pylist())
    return pa.array(transactions, pa.string())


def _back_dated(name: str, claimed: datetime, sealed_at: datetime) -> Problem:
    return Problem(name, "back-dated", f"it claims {_shown(claimed)}, but the seal of {_shown(sealed_at)} lacks it")


def _shown(moment: datetime) -> str:
    return f"{as_utc(moment):%Y-%m-%d %H:%M:%S} UTC"
