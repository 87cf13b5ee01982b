"""Coverage-guided fuzzing of the file readers. See docs/contributing.md."""
