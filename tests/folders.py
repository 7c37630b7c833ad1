"""Where the tests keep their files."""

import os
import shutil

_MEMORY = "/dev/shm"
_ROOM = 2 * 2**30


def in_memory():
    """A folder in RAM, or None if there is none with room or the user has chosen a TMPDIR."""
    if "TMPDIR" in os.environ or not os.access(_MEMORY, os.W_OK):
        return None
    if os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC:  # some tests run programs that they install
        return None
    return _MEMORY if shutil.disk_usage(_MEMORY).free >= _ROOM else None
