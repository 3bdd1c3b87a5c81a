# shellcheck shell=bash
# What the scripts share: installing Debian's packages, and building. Source it from the root.

# The libraries that are linked into executables: the last five only into those that read images.
runtime_packages=(zlib1g-dev libjansson-dev libxxhash-dev libutf8proc-dev uthash-dev libminizip-dev libzstd-dev
    libpcre2-dev libjpeg62-turbo-dev libpng-dev libexpat1-dev libyajl-dev libyaml-dev)

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "This needs root, and there is no sudo. As root, run: $*" >&2
        return 1
    fi
}

# install_packages PACKAGE...: installs those that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here, so these are taken to be installed: $*" >&2
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) = ?i* ]] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3)
    as_root "${apt[@]}" update || echo "The package lists could not all be updated." >&2
    as_root "${apt[@]}" install --no-install-recommends "${missing[@]}" >/dev/null
}

# install_build_packages [PACKAGE]...: those that a build needs, and these.
install_build_packages() {
    install_packages gcc libc6-dev cmake ninja-build flex bison llvm-19-dev libprotobuf-c-dev protobuf-c-compiler \
        "${runtime_packages[@]}" "$@"
}

# configure FOLDER [CMAKE OPTION]...: a folder that is already configured keeps its generator.
configure() {
    local folder=$1 generator=(-G Ninja)
    shift
    [ ! -f "$folder/CMakeCache.txt" ] || generator=()
    cmake -S . -B "$folder" "${generator[@]}" --log-level=WARNING "$@"
}

# build FOLDER [TARGET]
build() {
    cmake --build "$1" --parallel "$(nproc)" --target "${2:-all}"
}
