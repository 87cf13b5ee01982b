"""People's verdicts on trials and on logged replies, and the corrections that follow from them."""
