"""`footwork list`."""

from footwork.cli.flags import Options, parse, report


class List(Options):
    """Show the tasks, robots, learners and backends."""


def run(args: list[str]) -> None:
    """Run `footwork list`."""
    options, _ = parse("list", List, args)
    from footwork.workflows.catalog import catalog

    groups = catalog()
    width = max(len(name) for group in groups.values() for name in group)
    sections = [
        "\n".join([title.capitalize(), *(f"  {name:{width}}  {about}" for name, about in group.items())])
        for title, group in groups.items()
    ]
    report(options, groups, "\n\n".join(sections))
