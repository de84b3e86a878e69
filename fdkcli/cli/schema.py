import json

import click


@click.command("schema")
def command() -> None:
    """Print the config's JSON Schema, with which an editor completes and checks keys.

    \b
    Example:
      fdk schema > fdk.schema.json
    """
    from fdkcli.config.reference import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
