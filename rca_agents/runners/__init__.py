"""Private. Runs one incident, a batch or an ablation."""
