# Sourced by the other scripts: the Debian packages that each step needs, and a way to install the missing ones.
BUILD_PACKAGES="build-essential cmake ninja-build pkg-config protobuf-c-compiler libprotobuf-c-dev libonnx-dev
  libdnnl-dev libfftw3-dev libopenblas-openmp-dev liblapacke-dev libhdf5-dev libismrmrd-dev libdcmtk-dev
  libinsighttoolkit5-dev libxml2-dev libjansson-dev libpng-dev zlib1g-dev libssl-dev"
DEMO_PACKAGES="invesalius-examples mricron-data"
TEST_PACKAGES="clang-format clang-tidy libomp-dev dicom3tools ismrmrd-schema libxml2-utils python3-venv
  orthanc openssl chromium haproxy"

install_packages() {
    local missing=() package root=()
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so install the equivalents of these yourself:" "$@" >&2
        return
    fi
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || root=(sudo)
    echo "Installing ${missing[*]}"
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
