#!/usr/bin/env bash
# The built wheel outside the checkout, on the newest release of every dependency.
source Testing/fresh_install/common.sh
python=$root/build/newest/bin/python
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

test -x build/python/bin/python || micromamba create --yes --quiet --prefix "$root/build/python" -c conda-forge "python=$python_version"
"$uv" venv --quiet --clear --python build/python/bin/python build/newest
install_wheel --python "$python" --target "$outside/site"
enter_copy "$outside"
export PYTHONPATH=$outside/site

# The jobs get only what the wheel itself asks for.
"$uv" pip install --quiet --upgrade --python "$python" -r "$root/pyproject.toml" pytest hypothesis
"$python" -m pytest -v Testing/fresh_install/jobs.py
"$uv" pip install --quiet --upgrade --python "$python" -r "$root/pyproject.toml" --extra training --extra dicom
"$python" -m pytest -v Testing/fresh_install/training.py Testing/test_stored_files.py

"$uv" pip list --quiet --python "$python" | grep -iE '^(torch|numpy|scipy|simpleitk|vtk|pillow|pydicom|safetensors)'
echo "Held back by another package:"
"$uv" pip list --outdated --python "$python"
