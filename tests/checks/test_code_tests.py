"""`--verify code`: a test that did not run is no pass."""

import shutil

import pytest

import synth

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")

RIGHT, WRONG = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return a - b\n"
CHECK = "assert add(1, 2) == 3"
EASY = "assert add(0, 0) == 0\n"  # which both answers pass
CASE = "import unittest\nclass A(unittest.TestCase):\n"
MAIN = "if __name__ == '__main__':\n"

TOLD_APART = {
    "async": f"{EASY}async def test_add():\n  {CHECK}",
    "async method": f"class TestA:\n  async def test_add(self):\n    {CHECK}",
    "async case": CASE.replace("TestCase", "IsolatedAsyncioTestCase")
    + "  async def test_add(self):\n    self.assertEqual(add(1, 2), 3)",
    "async in a plain case": f"{CASE}  async def test(self):\n    {CHECK}",
    "set up": "class TestA:\n  def setup_class(cls):\n    cls.a = 1\n  def setup_method(self):\n"
    "    self.b = 2\n  def test_add(self):\n    assert add(self.a, self.b) == 3",
    "generator": f"def test_add():\n  yield\n  {CHECK}",
    "async generator": f"async def test_add():\n  yield\n  {CHECK}",
    "yielded cases": "def one(a):\n  assert add(1, a) == 3\ndef test_add():\n  yield one, 2",
    "class of any name": f"{EASY}class Sums:\n  def test_add(self):\n    {CHECK}",
    "inner class": f"class TestA:\n  class TestB:\n    def test_add(self):\n      {CHECK}",
    "main guard": f"{EASY}{MAIN}  {CHECK}",
    "runner": f"{CASE}  def test(self):\n    {CHECK}\n{MAIN}  unittest.main()",
    "hidden by a namesake": f"def test_a():\n  {CHECK}\ndef test_a():\n  {EASY}",
    "caught": f"try:\n  {CHECK}\nexcept AssertionError:\n  print('failed')",
    "returned": f"{EASY}def test_add():\n  return add(1, 2) == 3",
    "early return": f"def test_a():\n  {EASY}  if add(1, 2) < 0:\n    return\n  {CHECK}",
    "empty loop": "def test_add():\n  for n in range(add(1, 2)):\n    assert n < 3",
    "skipped": f"{CASE}  def test(self):\n    if add(1, 2) < 0: self.skipTest('')\n    {CHECK}",
    "called by hand": "def test_sum(a, b):\n  assert add(1, a) == b\ntest_sum(2, 3)",
    "alarms alone": "def test_a():\n  if add(1, 2) != 3:\n    raise ValueError('和不对')",
    "expected error": f"{CHECK}\ntry:\n  add(1, None)\n  assert False\nexcept TypeError:\n  pass",
    "either branch": f"def test_a():\n  if add:\n    {CHECK}\n  else:\n    assert not add",
}
NEVER_RUN = {
    "a tuple": "assert (add(1, 2) == 3, 'wrong sum')",
    "uncalled": f"{EASY}def verify():\n  {CHECK}",
    "no entry point": f"{EASY}def check(f):\n  assert f(1, 2) == 3",
    "uncalled method": f"{EASY}class Checks:\n  def sums(self):\n    {CHECK}",
    "fixture": "def test_add(numbers):\n  assert add(*numbers) == 3",
    "marked": f"{CASE}  @unittest.skip('later')\n  def test(self):\n    {CHECK}",
    "in a comment": f"print(add(1, 2))  # {CHECK}",
    "pytest": f"import pytest\ndef test_add():\n  {CHECK}",
}
NO_PASS = {
    "not awaited": f"async def go():\n  {CHECK}\ngo()",
    "inner function": f"def test_a():\n  def inner():\n    {CHECK}",
    "exit": f"import sys\n{EASY}sys.exit(0)\n{CHECK}",
}


@pytest.fixture
def verify(serve, rows_file, tmp_path):
    """Gives the answers that pass, of those that the model writes."""
    server = serve(None)

    def passing(tests, *answers, **columns):
        queue = iter(answers)
        server.script = lambda _: f"```python\n{next(queue)}```"
        model = synth.Model(base_url=server.url, concurrency=1)
        seeds = rows_file({"prompt": "Add.", "tests": tests, **columns})
        options = {"verify": "code", "keep": "all", "samples": len(answers), "model": model}
        run = synth.generate("respond", seeds=seeds, out=tmp_path / "run", **options)
        return [row.answer.removeprefix("```python\n").removesuffix("```") for row in run.records()]

    passing.server = server
    return passing


@pytest.mark.slow
@pytest.mark.parametrize("tests", TOLD_APART.values(), ids=TOLD_APART)
def test_each_form_of_test_is_run(verify, tests):
    assert verify(tests, WRONG, RIGHT) == [RIGHT]


def test_an_asynchronous_check_awaits_its_entry_point(verify):
    tests = "async def check(f):\n  assert await f(1, 2) == 3"
    assert verify(tests, f"async {WRONG}", f"async {RIGHT}", entry_point="add") == [
        f"async {RIGHT}"
    ]


def test_an_answer_that_was_never_awaited_is_not_true(verify):
    assert verify("assert add(1, 1)", f"async {WRONG}", RIGHT) == [RIGHT]


@pytest.mark.parametrize("tests", NEVER_RUN.values(), ids=NEVER_RUN)
def test_a_test_that_cannot_run_is_refused_before_paying(verify, tests):
    with pytest.raises(
        synth.SynthError, match=r"never run|never fail|skipped|assertions|standard library"
    ):
        verify(tests, WRONG, RIGHT)
    assert not verify.server.requests


@pytest.mark.parametrize("tests", NO_PASS.values(), ids=NO_PASS)
def test_an_assertion_that_is_not_reached_passes_nothing(verify, tests):
    assert verify(tests, WRONG, RIGHT) == []
