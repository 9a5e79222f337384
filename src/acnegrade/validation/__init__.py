"""`acnegrade evaluate`: from bundles and a graded table to a report, with no study."""
