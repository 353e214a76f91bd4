"""Reading another stack's YAML configuration as plain data. No tag in it runs any code."""

from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from footwork.errors import UserError

MAX_BYTES = 1 << 20
_PYTHON = "tag:yaml.org,2002:python/"


class _Loader(yaml.SafeLoader):
    """Also takes the two Python tags that Isaac Lab's exporters write, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _fault(key, f"{key.value!r} is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def tuple_as_list(self, node: Any) -> list[Any]:
        """A Python tuple is read as a plain sequence."""
        return self.construct_sequence(node)

    def whole_slice(self, node: Any) -> None:
        """`slice(None)` stands for all joints, as null does."""
        if any(x is not None for x in self.construct_sequence(node)):
            raise _fault(node, "a slice that leaves some elements out is not supported")

    def other_tag(self, node: yaml.Node) -> None:
        """Refuse a tag by its name."""
        raise _fault(node, f"the tag {node.tag.replace('tag:yaml.org,2002:', '!!')} is not plain data")


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


_Loader.add_constructor(f"{_PYTHON}tuple", _Loader.tuple_as_list)
_Loader.add_constructor(f"{_PYTHON}object/apply:builtins.slice", _Loader.whole_slice)
_Loader.add_constructor(None, _Loader.other_tag)  # type: ignore[arg-type]


def read(path: Path) -> dict[str, Any]:
    """Read a YAML or JSON file that holds a mapping."""
    if not path.is_file():
        raise UserError(f"there is no file {path}; give the policy's YAML configuration as --config")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over 1 MB, too large for a configuration; give the policy's YAML file")
    try:
        values = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: {error.problem}; correct it to plain YAML") from error
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        reason = str(error).partition("\n")[0][:100]
        raise UserError(f"{path} is not YAML text ({reason}); save it as YAML, in UTF-8") from error
    if not isinstance(values, dict):
        raise UserError(f"{path} holds no keys; give the policy's YAML configuration as --config")
    return values
