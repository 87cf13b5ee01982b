"""The SQL of runs, of their trials and slots, and of the copies that are staged for trials."""
