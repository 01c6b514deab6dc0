import pytest

HOTELS = """\
id,name,city,country,phone,rooms
001,Blue Door Hotel,Paris,France,+33 1 5550 1234,40
002,Hotel Adler,Berlin,Germany,+49 30 555 887,112
003,Seaview Inn,Lisbon,Portugxl,+351 21 555 010,18
004,Casa Verde,Rome,,+39 06 555 432,-25
005,Old Mill Lodge,Lyon,,+33 4 5550 9000,9
"""
LISTINGS = """\
id,hotel,town,tel
a,The Blue Door,paris,0033155501234
b,Adler Hotel Berlin,berlin,004930555887
c,Hotel Spree,berlin,004930555120
"""


@pytest.fixture
def write(tmp_path):
    def save(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def hotels(write):
    return write("hotels.csv", HOTELS)


@pytest.fixture
def listings(write):
    return write("listings.csv", LISTINGS)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def table(cli, out):
    """Runs `synth table ...` against a mock server, and gives what it printed."""

    def run(server, *words, status=0):
        ended, printed, errors = cli("table", *words, "--out", out, "--base-url", server.url)
        assert ended == status, errors
        return printed + errors

    return run
