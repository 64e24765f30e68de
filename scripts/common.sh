# shellcheck shell=bash
# Sourced by the other scripts. Leaves the caller at the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Installs those of the Debian packages that are missing. Scripts that run side by side take turns.
need() (
  local package missing=() as_root=()
  command -v dpkg-query >/dev/null || return 0
  exec 9<scripts/common.sh
  flock 9
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq 9<&-
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null 9<&-
)

# GCC, CMake, Python, Java and Maven must be on PATH, since Debian 12's are too old.
need_build_tools() {
  need make binutils libc6-dev libcli11-dev libhiredis-dev nlohmann-json3-dev libspdlog-dev \
    libtomlplusplus-dev libssl-dev libpq-dev libzookeeper-mt-dev libunistring-dev libboost-dev lowdown "$@"
}

need_servers() {
  need_build_tools catch2 python3 procps openssl redis-server redis-tools postgresql zookeeper \
    etcd-server etcd-client libfaketime "$@"
  need_kubernetes
}

# get_from_conda PROGRAM PACKAGE: for what Debian lacks. Fails unless it is on PATH afterwards.
get_from_conda() {
  local folder=$PWD/build/conda/$1
  if ! command -v "$1" >/dev/null && [[ ! -x $folder/bin/$1 ]] && command -v micromamba >/dev/null; then
    echo "installing $2" >&2
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$2" >/dev/null || exit
  fi
  PATH=$PATH:$folder/bin
  command -v "$1" >/dev/null
}

# The same for a server, whose tests are otherwise left out, which DLOCK_TEST_EVERY_SERVER forbids.
need_from_conda() {
  if ! get_from_conda "$@"; then
    echo "the tests on $1 are left out; put it, or micromamba, on PATH" >&2
    [[ -z ${DLOCK_TEST_EVERY_SERVER-} ]]
  fi
}

need_kubernetes() {
  need_from_conda kube-apiserver kubernetes-server=1.34
  if command -v kube-apiserver >/dev/null; then
    need_from_conda kubectl kubernetes-client=1.34
  fi
}

# The option without which Clang would take the C++ library of Debian's GCC.
clang_with_our_gcc() {
  echo "--gcc-install-dir=$(dirname "$(g++ -print-libgcc-file-name)")"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  cmake -S . -B "$1" --log-level=WARNING "${@:2}" >/dev/null
}

# build FOLDER [TARGET...]
build() {
  local folder=$1
  shift
  echo "building in $folder" >&2
  cmake --build "$folder" --parallel "$(nproc)" --target all "$@" >/dev/null
}

# Gives build/venv the packages of tests/pyproject.toml, which it keeps a copy of.
need_python() (
  exec 9<tests/pyproject.toml
  flock 9
  ! cmp -s tests/pyproject.toml build/venv/pyproject.toml || return 0
  if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 15))'; then
    echo "the tests need Python 3.15 or later as python3; put it on PATH" >&2
    return 1
  fi
  echo "installing Python's packages" >&2
  python3 -m venv --clear build/venv
  build/venv/bin/pip install --quiet --group tests/pyproject.toml:tools
  cp tests/pyproject.toml build/venv
)

run_python() {
  need_python
  env --chdir tests "$PWD/build/venv/bin/python" -B -m "$@"
}
