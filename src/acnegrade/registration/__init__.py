"""Moving raters' boxes from the crops that they drew on to the whole photos."""
