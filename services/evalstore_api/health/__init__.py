"""What a dataset's runs say about its examples."""
