"""Made version-2.store.gz, run by the code of commit a50313f from the repository's root.

It builds on version-1.store.gz, which commit 2c1cf25 made.
"""

import contextlib
import gzip
import tempfile
import time
from pathlib import Path

from tripcoil import Breaker, Host, Pool, Store
from tripcoil.__main__ import main

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "store")
    path.write_bytes(gzip.decompress(Path("tests/core/version-1.store.gz").read_bytes()))
    store = Store(path)

    Pool("p", ["a"], store=store, share_hosts=True).set_hosts([Host("a", weight=3), "b"])
    learned = Breaker("learned", store=store, adaptive=True)
    for _ in range(300):
        learned.call(time.sleep, 0.01)
    timed = Breaker("timed", store=store, window=1e8)
    for text in ["1"] * 6 + ["x"] * 2:
        with contextlib.suppress(ValueError):
            timed.call(int, text)
    main(["set", str(path), "timed", "max_concurrent=7"])

    Path("tests/core/version-2.store.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
