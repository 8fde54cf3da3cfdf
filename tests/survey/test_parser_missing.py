from conftest import EXCLUDES_Y, op_test


def test_a_libcst_that_fails_to_import_is_exit_2_with_the_cause(project, tmp_path):
    (tmp_path / "libcst.py").write_text('raise ImportError("built for another Python")\n')
    project.write({"test_a.py": op_test(EXCLUDES_Y)})
    ran = project.spawn("check", ".", env={"PYTHONPATH": str(tmp_path)})
    assert (ran.status, ran.out) == (2, "")
    assert "libcst" in ran.err and "built for another Python" in ran.err
