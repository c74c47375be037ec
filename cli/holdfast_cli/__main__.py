"""`python -m holdfast_cli`."""

from holdfast_cli.main import main

raise SystemExit(main())
