"""Models that go wrong on purpose. The file is also a user's own model, added from outside the package."""

import os
import signal
import threading
from pathlib import Path

from gensweep.models.realnvp.model import RealNVP


class Faulty(RealNVP):
    def __init__(self, members, raises=(), dies=(), hangs=(), edits=None, **rest):
        super().__init__(members, **rest)
        self.raises, self.dies, self.hangs, self.edits = set(raises), set(dies), set(hangs), edits

    def loss(self, real):
        if culprits := self.raises & set(self.members.seeds):
            raise RuntimeError(f"seed {min(culprits)} is cursed")
        if self.dies & set(self.members.seeds):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.hangs & set(self.members.seeds):
            threading.Event().wait()
        if self.edits:
            Path(self.edits).write_text("# @package _global_\nsteps: 7\n")
        return super().loss(real)
