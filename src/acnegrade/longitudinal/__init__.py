"""Visits in time: each subject's course, and the endpoints of a treatment study."""
