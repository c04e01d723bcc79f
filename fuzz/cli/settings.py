"""Gives `thawline fuzz` the project's settings as the defaults of its flags."""

from typing import Any

import click

from thawline.fuzz.config.settings import SETTINGS_FILE, as_typed, items_of, read_settings
from thawline.fuzz.config.target import check_name, is_users


def defaults_for(command: click.Command) -> dict[str, Any]:
    """The settings, as click's defaults for the command's parameters."""
    by_flag = {
        "target" if isinstance(parameter, click.Argument) else parameter.opts[0][2:]: parameter
        for parameter in command.params
    }
    defaults: dict[str, Any] = {}
    for flag, value in read_settings().items():
        check_name(f"setting in {SETTINGS_FILE}:", flag, by_flag)
        parameter = by_flag[flag]
        if parameter.multiple:
            defaults[str(parameter.name)] = [as_typed(flag, item) for item in items_of(flag, value)]
        else:
            defaults[str(parameter.name)] = as_typed(flag, value)
    return defaults


class FuzzCommand(click.Command):
    """A command whose defaults come from `[tool.thawline]`."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        """The settings describe the project's own app, so a built-in one ignores them."""
        named = self.make_parser(context).parse_args(list(arguments))[0].get("app")
        if not isinstance(named, str) or is_users(named):
            context.default_map = defaults_for(self)
        return super().parse_args(context, arguments)
