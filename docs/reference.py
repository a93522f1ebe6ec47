"""Prints docs/reference.md. Run it with `make reference`."""

from wishbone.config.components import installed, load_installed
from wishbone.config.manual import manual_of

print("# Reference\n")
print("Every built-in component, as `wishbone show NAME` prints it. `make reference` writes this page.")
print("In a bootstrap file, `wishbone.module.flow.count` can be written `flow.count`, and a protocol")
print("or function by its last word. An argument marked *per event* may hold a template over the event.")
for name in sorted(
    installed(), key=lambda name: (not name.startswith("wishbone."), name.split(".")[1] != "module", name)
):
    if installed()[name].value.startswith("wishbone."):
        print("\n" + manual_of(name, load_installed(name)), end="")
