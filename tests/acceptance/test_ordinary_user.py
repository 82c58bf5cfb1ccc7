"""The profiler needs no privilege."""

from tests.acceptance.tour import SERVICE, Tour
from tests.users import as_user, instrument_as_user, needs_root, new_home


@needs_root
def test_tour_as_an_ordinary_user():
    home = new_home()
    (source := home / SERVICE.name).write_text(SERVICE.read_text())
    Tour(home, instrument_as_user(home), source=source, prefix=as_user()).everything()
    assert (home / "profile.db").stat().st_uid == home.stat().st_uid
