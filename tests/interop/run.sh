#!/bin/sh
# Runs the tests that use the program together with Python tools. `make check` sets UNDIFFUSE and
# PYTHON. The status 77 tells it that they were skipped.
"$PYTHON" -c 'import pytest' || exit 77
exec "$PYTHON" -B -m pytest -p no:cacheprovider -q -rs "$(dirname "$0")"
