"""How a trial is put to an agent and scored, and how scores become verdicts, wherever a run is executed."""
