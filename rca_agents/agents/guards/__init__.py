"""Each guard closes one known failure of agents, and has its own switch in `Guards`."""
