"""Past-only features of readers, articles and their pairs, for log replay and simulation alike."""
