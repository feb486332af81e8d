# What newest.sh and windows.sh share. They run from the checkout's root.
set -euo pipefail
root=$PWD
uv=$root/build/uv/bin/uv
# As in Slicer.
python_version=3.12
unset PYTHONPATH

test -x "$uv" || { "${PYTHON:-python3}" -m venv build/uv && build/uv/bin/pip install --quiet uv; }

# Installs the checkout's wheel alone. The arguments say where.
install_wheel() {
  rm -rf build/wheel
  "$uv" build --quiet --python build/uv --out-dir build/wheel
  "$uv" pip install --quiet --no-deps --reinstall "$@" build/wheel/*.whl
}

# Goes to a copy of the tests and train.py in this folder. It has no engine, so only the installed one can answer.
enter_copy() {
  test -d ../shared/data || { echo "The research data is not at ../shared/data." >&2; exit 1; }
  rm -rf "$1/copy" "$1/shared"
  mkdir -p "$1/copy"
  cp -R Testing Training pyproject.toml "$1/copy"
  ln -s "$root/../shared" "$1/shared"
  cd "$1/copy"
}
