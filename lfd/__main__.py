"""`python -m lfd` is the `lfd` command."""

from lfd.cli.main import main

if __name__ == "__main__":
    main()
