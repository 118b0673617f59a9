"""Questions put to runs after the fact: rankings, comparisons, baselines and decay."""
