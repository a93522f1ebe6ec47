"""Divides followed files among instances. A file, its later names and its rotations stay with one."""

import os
from itertools import count

from wishbone.actor.module import Module
from wishbone.module.input.file.copies import family
from wishbone.module.input.file.followed import Inode, inode_of

Found = dict[str, os.stat_result]


class Shares:
    def __init__(self, module: Module) -> None:
        self._instance, self._name = module.stage.instance, module.name
        self._known: dict[tuple[str, Inode], bool] = {}
        self._turns = count()

    def ours_among(self, found: Found) -> Found:
        if self._instance.count == 1:
            return found
        known, self._known = self._known, {}
        for path, status in found.items():
            key = path, inode_of(status)
            self._known[key] = known[key] if key in known else self.is_ours(*key)
        return {path: status for path, status in found.items() if self._known[path, inode_of(status)]}

    def is_ours(self, path: str, inode: Inode) -> bool:
        if self._instance.count == 1:
            return True
        instance, name = self._instance, os.path.join(os.path.dirname(path), family(path))
        of_inode = f"{self._name} follows inode {inode[1]}"
        # Nobody is 0.
        renamed_from = instance.agree(of_inode, lambda: 0)
        owner = instance.agree(f"{self._name} follows {name}", lambda: renamed_from or self._next_turn())
        instance.overrule(of_inode, owner)
        return owner == instance.number

    def _next_turn(self) -> int:
        return (self._instance.number - 1 + next(self._turns)) % self._instance.count + 1
