"""`make mutate` is rarely run, so these tests keep its tables in step with the kernels."""

from tests import mutate


def test_every_change_matches_its_file():
    planted = {(mutant.file, mutant.old, mutant.new) for mutant in mutate.mutants()}
    listed = {(file, *change) for file, changes in mutate.CHANGES.items() for change in changes}
    assert listed <= planted


def test_every_excuse_belongs_to_a_mutant():
    assert {mutant.excuse for mutant in mutate.mutants()} == {None, *mutate.HARMLESS.values()}


def test_the_likeliest_tests_name_files_that_exist():
    for file, tests in mutate.LIKELIEST.items():
        assert (mutate.KERNELS / file).exists()
        assert all((mutate.ROOT / test).exists() for test in tests)
