#!/usr/bin/env bash
# The built wheel on Windows Python under Wine. Python, the inputs and the temporary folder all lie under one name
# that the ANSI code page can't hold.
source Testing/fresh_install/common.sh
home="$root/build/windows/Müller 测试"
packages=$home/python/Lib/site-packages
for_windows=(--python build/uv --python-platform windows --python-version "$python_version" --target "$packages")

export WINEPREFIX=$root/build/windows/wine WINEDEBUG=-all LC_ALL=C.UTF-8
# Microsoft's own runtime, which comes with this Python, in place of Wine's.
export WINEDLLOVERRIDES="mscoree=;mshtml=;winedbg.exe=d;ucrtbase,msvcp140,vcruntime140,vcruntime140_1,vcomp140=n,b"
export KMP_AFFINITY=disabled

mkdir -p "$home"
test -f "$home/python/python.exe" ||
  micromamba create --yes --quiet --prefix "$root/build/windows/python" --platform win-64 -c conda-forge "python=$python_version"
test -d "$home/python" || mv build/windows/python "$home"
wine winecfg -v win10
# Wine 8 lacks what Python's WMI module, CopyFile2 and later releases of safetensors call.
rm -f "$home/python/DLLs/_wmi.pyd"
echo "import _winapi; del _winapi.CopyFile2" >"$packages/sitecustomize.py"
"$uv" pip install --quiet --upgrade "${for_windows[@]}" -r pyproject.toml --extra training --extra dicom pytest hypothesis safetensors==0.4.2
install_wheel "${for_windows[@]}"

rm -rf "$home/temp"
mkdir "$home/temp"
for variable in TEMP TMP; do
  wine reg add 'HKCU\Environment' /f /v $variable /d "$(winepath --windows "$home/temp")" >/dev/null
done
# Wine reads them when it starts.
wineserver --wait
enter_copy "$home"
tests=(
  Testing/fresh_install/jobs.py Testing/fresh_install/training.py::test_the_chest_trains
  Testing/io Testing/chest/test_radiographs.py Testing/test_model_file.py Testing/test_stored_files.py
)
# Python under Wine needs its output to be a pipe.
wine ../python/python.exe -m pytest -p fresh_install.under_wine "${tests[@]}" </dev/null 2>&1 | cat
