from datetime import datetime

import pytest

from acnegrade.store.dates import date_readings

THIS_YEAR = datetime.now().year


@pytest.mark.parametrize("year", [1999, 2000, THIS_YEAR, THIS_YEAR + 3, THIS_YEAR - 80])
@pytest.mark.parametrize(
    ("form", "stated"),
    [("%d/%m/%y", None), ("%d-%b-%y", None), ("%m/%d/%y %H:%M", "%m/%d/%y"), ("%y%m%d", "%y%m%d")],
)
def test_a_year_of_two_digits_lies_in_the_past_or_the_near_future(year, form, stated):
    text = (date := datetime(year, 12, 31)).strftime(form)
    assert date_readings([text], stated) == [{text: date}]
