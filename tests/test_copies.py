"""One film saved twice is found, and two films are never taken for one."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from oncobench.errors import InputError
from oncobench.imaging.copies import BITS, find_copies, pack_signature
from tests.films import breast_of, draw_film, in_bits, saved

SAVED_AGAIN = {
    "lossy.jpg": lambda film: film,
    "deep.png": lambda film: film.astype(np.uint16) * 257,
    "small.png": lambda film: cv2.resize(film, (200, 200), interpolation=cv2.INTER_AREA),
    "mirrored.png": lambda film: film[:, ::-1],
    "upside-down.png": lambda film: film[::-1],
    "all.jpg": lambda film: cv2.resize(film[:, ::-1], None, fx=1.7, fy=1.7),
}


@pytest.mark.parametrize("name", SAVED_AGAIN)
def test_a_copy_is_paired_with_its_film_alone_whatever_the_image_size(tmp_path, name):
    """The films share one outline, so only their tissue tells them apart."""
    films = [in_bits(draw_film(seed), 8) for seed in range(6)]
    signatures = [breast_of(saved(tmp_path / "film.png", film)).signature for film in films]
    signatures.append(breast_of(saved(tmp_path / name, SAVED_AGAIN[name](films[2])), (1536, 768)).signature)
    assert find_copies(signatures).tolist() == [[2, 6]]


def test_real_films_pair_only_with_their_copies(real_data, tmp_path):
    films = sorted((real_data / "mini-mias/png").iterdir())[:60]
    signatures = [breast_of(film).signature for film in films]
    for film in films[:20]:
        smaller = cv2.resize(cv2.imread(str(film), 0)[:, ::-1], (600, 600))
        signatures.append(breast_of(saved(tmp_path / "again.jpg", smaller)).signature)
    assert find_copies(signatures).tolist() == [[row, 60 + row] for row in range(20)]


def test_every_pair_of_a_group_is_found_among_many_and_blanks_keep_their_places():
    rng = np.random.default_rng(0)
    signs = rng.random((5000, BITS)) < 0.5
    signs[[700, 4000]] = signs[30] ^ (rng.random((2, BITS)) < 0.08)
    signatures = ["", np.nan, None, "", *map(pack_signature, signs)]
    assert find_copies(signatures).tolist() == [[34, 704], [34, 4004], [704, 4004]]
    assert find_copies([]).shape == find_copies(signatures[:9]).shape == (0, 2)
    with pytest.raises(InputError, match="signature is damaged"):
        find_copies([signatures[4], signatures[5][:-2]])


def test_an_even_shape_has_no_signature(tmp_path):
    assert breast_of(saved(tmp_path / "a.png", in_bits(draw_film() > 0, 8))).signature == ""


def test_the_search_needs_no_image_library():
    script = "import sys, oncobench.imaging.copies; sys.exit('cv2' in sys.modules or 'pydicom' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
