"""What the first page is told, in either store."""

import contextlib
from dataclasses import asdict

import pytest

from stepwell import Stepwell
from stepwell.archive.store import Archive
from stepwell.errors import InputError
from stepwell.panel.finding import catalog


def test_pages_and_totals_agree_for_any_filter(tmp_path, either_archive_if_long):
    with Stepwell(home=tmp_path, window=128_000) as well:
        for number in range(32):
            said = f"Sort the {'mail' if number else '邮件'} of Room{number:02d}."
            well.conversation(f"Talk{number:02d}").fit([{"role": "user", "content": said}])

    with contextlib.closing(Archive(tmp_path)) as archive:

        def told(words, page=1):
            found = catalog(archive, words, page)
            return found["totals"]["conversations"], len(found["listed"]), found["page"], found["pages"]

        assert told("") == told("SORT", 0) == (32, 30, 1, 2)
        assert told("", 2) == told("", 999_999_999) == (32, 2, 2, 2)
        assert told("mail", 2) == (31, 1, 2, 2)
        assert told("room1") == told("talk1", 3) == (10, 10, 1, 1)
        assert told("邮件") == (1, 1, 1, 1)
        assert told("_") == told("mail 邮件", 2) == (0, 0, 1, 1)
        assert catalog(archive, "room1", 1)["totals"] == asdict(archive.totals("room1"))
        with pytest.raises(InputError, match="-1"):
            told("", -1)
