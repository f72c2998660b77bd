"""One module for each subcommand, whose function `command` Typer calls. `app.py` lists them."""
