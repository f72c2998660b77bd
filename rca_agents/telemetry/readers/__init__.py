"""Private. One module for each family of formats: how to recognise it, and what it means."""
