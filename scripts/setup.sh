# Sourced by the other scripts: `setup FOLDER [EXTRAS]` makes a virtual environment in the clone,
# or updates it if pyproject.toml has changed, and puts it first on the PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

setup() {
  local venv="$root/$1" extras="${2:+[$2]}" wanted
  wanted="$root$extras $(cksum <"$root/pyproject.toml")"
  if [ "$(cat "$venv/installed" 2>/dev/null)" != "$wanted" ]; then
    echo "Setting up $venv. This takes a minute or two, once." >&2
    "${PYTHON:-python3}" -m venv "$venv"
    # uv resolves and installs many times faster than pip does.
    "$venv/bin/python" -m pip install --quiet uv >&2
    "$venv/bin/uv" pip install --quiet --python "$venv" --editable "$root$extras" >&2
    echo "$wanted" >"$venv/installed"
  fi
  export PATH="$venv/bin:$PATH"
}
