"""Private. Files of rows, however they were saved, become frames of text, times and numbers."""
