"""Root-cause analysis of cloud incidents."""
