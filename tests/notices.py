"""The notices that must go with dlc, and with what it links."""

import re
from pathlib import Path

from helpers import cmake_settings, run

IN_EVERY_PROGRAM = {"zlib1g", "libminizip", "libzstd", "libjansson", "uthash", "libxxhash", "libutf8proc"}
FOR_IMAGES = {"libjpeg62-turbo", "libpng", "libexpat1", "libyajl", "libyaml"}


def packages_in(notices):
    """Those whose notice the text has."""
    return set(re.findall(r"^=+ (\S+) =+$", notices, re.MULTILINE))


def assert_has_every_notice(folder, build):
    """Debian says whose the archives are that the build has found. LLVM, glibc and uthash are found in other ways."""
    archives = [path for name, path in cmake_settings(build).items() if name.startswith("DLC_STATIC_")]
    owners = run("dpkg-query", "--search", *archives).stdout.splitlines()
    packages = {owner.partition(":")[0] for owner in owners} | {"llvm-19-dev", "libc6-dev", "uthash-dev"}
    assert {"libjansson-dev", "libpcre2-dev"} < packages
    assert not [path for path in folder.iterdir() if path.is_symlink()]
    texts = {path.read_bytes() for path in folder.iterdir()}
    assert [name for name in packages if Path("/usr/share/doc", name, "copyright").read_bytes() not in texts] == []
    for name in ("Apache-2.0", "LGPL-2.1"):  # which LLVM's and glibc's only refer to
        assert Path("/usr/share/common-licenses", name).read_bytes() in texts
