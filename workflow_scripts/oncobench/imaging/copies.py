"""Finding the films that were saved twice, from their signatures. This needs NumPy alone."""

from collections.abc import Iterable, Iterator

import numpy as np

from oncobench.errors import InputError

BITS = 512
# The rows and columns of the cosine transform that a signature holds: the lowest, bar those of the breast's shape.
FREQUENCIES = np.unravel_index(np.argsort(np.hypot(*np.mgrid[:32, :32]), None, kind="stable")[40 : 40 + BITS], (32, 32))
MOST_DIFFERENT = 128  # bits. Unrelated films differ in about half of them
KEY_BITS, ROUNDS = 20, 200


def pack_signature(signs: np.ndarray) -> str:
    """A letter comes first, so that no spreadsheet takes the cell for a number."""
    return "s" + np.packbits(signs).tobytes().hex()


def find_copies(signatures: Iterable[object]) -> np.ndarray:
    """The positions (i, j), i < j, of every two that show one film, be it mirrored. Blank cells match nothing."""
    filled = {row: text for row, text in enumerate(signatures) if isinstance(text, str) and text}
    if len(filled) < 2:
        return np.empty((0, 2), np.int64)
    packed = _unpack(list(filled.values()))
    # Mirroring changes the signs of the odd frequencies along that axis.
    vertical, horizontal = (frequency % 2 == 1 for frequency in FREQUENCIES)
    mirrors = np.packbits([np.zeros(BITS, bool), horizontal, vertical, horizontal ^ vertical], axis=1).view(np.uint64)
    words = packed.view(np.uint64)
    found: set[tuple[int, int]] = set()
    for keys in _keys(packed):
        for these, those in _sharing_a_key(keys):
            difference = words[these] ^ words[those]
            distance = np.min([np.bitwise_count(difference ^ mirror).sum(1) for mirror in mirrors], axis=0)
            close = distance <= MOST_DIFFERENT
            found.update(zip(these[close].tolist(), those[close].tolist(), strict=True))
    return np.array(list(filled))[np.array(sorted(found), np.int64).reshape(-1, 2)]


def _unpack(signatures: list[str]) -> np.ndarray:
    try:
        rows = [bytes.fromhex(text.removeprefix("s")) for text in signatures]
    except ValueError:
        rows = [b""]
    if {len(row) for row in rows} != {BITS // 8}:
        raise InputError("An image signature is damaged, or was made by another version. Preprocess the images again.")
    return np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)


def _keys(packed: np.ndarray) -> Iterator[np.ndarray]:
    """In each round, a random few bits of every signature. Copies agree on all of them in some round."""
    signs = np.unpackbits(packed.T, axis=0)
    rng = np.random.default_rng(0)
    # Low frequencies are the steadiest.
    chance = np.linspace(1, 0, BITS) ** 2
    for _ in range(ROUNDS):
        chosen = rng.choice(BITS, KEY_BITS, replace=False, p=chance / chance.sum())
        key = np.zeros(len(packed), np.uint32)
        for bit in chosen:
            key = key << 1 | signs[bit]
        # A film and its mirror images share the smallest of their four keys.
        vertical, horizontal = (
            int(frequency[chosen] % 2 @ 2 ** np.arange(KEY_BITS)[::-1]) for frequency in FREQUENCIES
        )
        yield np.min([key ^ mirror for mirror in (0, vertical, horizontal, vertical ^ horizontal)], axis=0)


def _sharing_a_key(keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of pairs: neighbours in the sorted order, then those two apart, and so on."""
    order = np.argsort(keys, kind="stable")
    ranked, starts = keys[order], np.arange(len(keys))
    for apart in range(1, len(keys)):
        starts = starts[starts + apart < len(keys)]
        starts = starts[ranked[starts] == ranked[starts + apart]]
        if not starts.size:
            return
        yield order[starts], order[starts + apart]
