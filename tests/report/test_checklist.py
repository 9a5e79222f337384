from acnegrade.blocks import Plot, Section, Table
from acnegrade.report.sections.checklist import AUTHORS, checklist_blocks

SECTIONS = [
    Section(
        "Patients and photos",
        ["Text.", Table("other_flow", "", [], []), Table("c_flow", "", [], [])],
    ),
    Section("Scores in detail", [[Plot("c_results", "", None)], Table("c_results", "", [], [])]),
]


def items(trained):
    _, *tables = checklist_blocks(SECTIONS, ["c"], trained)
    return [{row[0]: row[2:] for row in table.rows} for table in tables]


def test_every_item_has_a_place_or_is_the_authors():
    tripod, claim = items(trained=True)
    assert len(tripod) == 52
    assert {item.rstrip("abcdefg") for item in tripod} == set(map(str, range(1, 28)))
    assert list(claim) == list(map(str, range(1, 45)))
    assert all(where or left == AUTHORS for where, left in [*tripod.values(), *claim.values()])
    assert (tripod["20a"], claim["37"]) == (["Table 2", ""], ["Table 3; Figure 1", ""])


def test_the_results_of_a_received_bundle_are_an_external_test():
    internal, external = ([items(its)[1][n][0] for n in ("32", "33")] for its in (True, False))
    assert (internal, external) == (["Scores in detail", ""], ["", "Scores in detail"])
