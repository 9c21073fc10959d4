#!/bin/sh
# Runs the packed program. The first start installs the pinned libraries beside it, unless LFD_VENV names a venv
# that has them.
set -eu
here=$(dirname "$(readlink -f "$0")")
venv=${LFD_VENV:-$here/venv}

if [ -z "${LFD_VENV:-}" ] && ! cmp -s "$here/requirements.txt" "$venv/installed"; then
  trap 'exit 75' TERM USR1 USR2
  echo "Installing libraries into $venv" >&2
  "${LFD_PYTHON:-python3}" -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet uv >&2
  "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" -r "$here/requirements.in" -c "$here/requirements.txt"
  cp "$here/requirements.txt" "$venv/installed"
fi

for folder in "$here"/runfiles/*; do
  PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
done
export PYTHONPATH
exec "$venv/bin/python" -P "$here/runfiles/@MAIN@" "$@"
