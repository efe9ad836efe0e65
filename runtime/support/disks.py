"""Whether a folder is on a network share. SQLite's log is indexed in memory that only one machine's programs share."""

import re
from pathlib import Path

MOUNTS = Path("/proc/self/mounts")
NETWORK_TYPE = re.compile(r"nfs|cifs|smb|ceph|lustre|9p|fuse\.(glusterfs|rclone|s3fs|sshfs)")


def is_on_a_share(folder: Path) -> bool:
    """Knows Linux's mounts, and Windows's shares, to which a mapped drive resolves."""
    place = folder.resolve()
    types = {}
    for line in MOUNTS.read_text(errors="surrogateescape").splitlines() if MOUNTS.exists() else ():
        _, point, kind, *_ = line.split(" ")
        types[Path(point.replace(r"\040", " "))] = kind
    nearest = next((types[each] for each in (place, *place.parents) if each in types), "")
    return place.drive.startswith("\\\\") or bool(NETWORK_TYPE.match(nearest))
