"""The rows of the tables of modules."""

# For each name, the module that has it, or "module:name" if it is named otherwise there.
Names = dict[str, str]


def names_in(source: str, names: str) -> Names:
    """`Old=New` stands for a name that is another in the source."""
    pairs = (name.partition("=") for name in names.split())
    return {name: f"{source}:{own}" if own else source for name, _, own in pairs}


def public(names: str) -> Names:
    return names_in("stillair", names)


def ours(module: str, names: str) -> Names:
    return names_in(f"stillair.{module}", names)


def absent(names: str) -> Names:
    """What loads and cannot run."""
    return ours("compat.stand_ins", names)
