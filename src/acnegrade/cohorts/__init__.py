"""Reading photos, labels and boxes; splits; the demo generator."""
