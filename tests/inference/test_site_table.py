import pytest

from acnegrade.cohorts.labelled_table import Condition, RowFilter
from acnegrade.errors import UserError
from acnegrade.inference.site_table import SiteTable, site_cohort
from acnegrade.settings import shipped_scales
from clinic import Clinic


def test_the_scale_is_checked_on_rows_that_are_chosen_by_their_redcap_record(tmp_path):
    rows = [
        "record_id,redcap_repeat_instance,site,image,grade",
        "1,,Leeds,,",
        "1,1,,a,0",
        "1,2,,b,2",
    ]
    cohort = site_cohort(Clinic(tmp_path).write("t.csv", "\n".join(rows)), tmp_path / "photos")
    wanted = RowFilter(None, [Condition("site", "Leeds")])
    with pytest.raises(UserError, match="numbers, which do not tell their scale"):
        SiteTable.read(cohort, shipped_scales()["hayashi"], wanted, tmp_path / "cache")
