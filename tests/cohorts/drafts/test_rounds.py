from concurrent.futures import ThreadPoolExecutor

from acnegrade.cli.drafts import write_round
from acnegrade.settings import project_settings
from acnegrade.workflow.load import load_config
from acnegrade.workflow.study import Study


def test_two_commands_at_once_give_two_whole_rounds(clinic):
    clinic.draft(1)
    study = Study(load_config(project_settings(None)))
    with ThreadPoolExecutor() as pool:
        rounds = list(pool.map(lambda _: write_round(study, None, 2), range(2)))
    assert {made.folder.name for made in rounds} == {"round-2", "round-3"}
    for made in rounds:
        assert {path.name for path in made.folder.glob("photos/*")} == {d.file for d in made.drafts}
    assert len({draft.photo for made in rounds for draft in made.drafts}) == 4
