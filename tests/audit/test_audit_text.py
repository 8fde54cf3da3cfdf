"""The wording and the width of `audit`'s text."""

from conftest import EXCLUDES_Y, op_test
from paddle_tree import ON_NPU, OPS, check, forward, suite_of


def test_a_matrix_with_many_backends_and_inputs_fits_100_columns(project):
    inputs = [f"LongInputName{number}" for number in range(6)]
    source = suite_of("mul", inputs, check(*inputs[1:], place=ON_NPU, more=f", {{'{inputs[0]}'}}"), dtype="float32")
    project.write({f"backends/vendor_{number}/tests/unittests/test_a.py": source for number in range(15)})
    matrix = project.run("audit", "backends").out.partition("Op mul\n")[2].partition("\n\n")[0].splitlines()
    assert max(map(len, matrix)) <= 100
    assert matrix[1].split() == ["vendor_0", "LongInputName0", "never", "checked,", "excluded"]


def test_statuses_are_plain_words_in_text_and_keep_their_values_in_json(project):
    project.write({"test_a.py": op_test(EXCLUDES_Y, op="mul") + "    no_need_check_grad = True\n"})
    text = project.run("audit").out
    assert "checked by another test" in text and "opted out" in text
    assert "complementary" not in text and "dodge" not in text
    assert "complementary" in project.run("audit", "--format", "json").out


def test_missing_definitions_are_explained_first_with_the_remedy(repository):
    assert "set `op-definitions`" in repository.run("audit").out.splitlines()[2]
    repository.write({".gitmodules": '[submodule "Paddle"]\n\tpath = Paddle\n'})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},Paddle")
    heading, effect, remedy = repository.run("audit").out.splitlines()[:3]
    assert (heading, "taken to have a gradient" in effect) == ("No op definitions were found", True)
    assert remedy.endswith("`git submodule update --init Paddle`.")
    repository.write({f"Paddle/{OPS}": forward("mul", "x")})
    assert "No op definitions" not in repository.run("audit", "tests").out
