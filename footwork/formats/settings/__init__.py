"""The base of every group of settings, and the kinds of range in them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    field_validator,
    model_validator,
)

from footwork import renaming


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


ORDERED = AfterValidator(_ordered)
Amounts = Annotated[tuple[float, float], ORDERED]
Factors = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], ORDERED]
Delays = Annotated[tuple[NonNegativeFloat, Annotated[float, Field(le=1)]], ORDERED]


@dataclass(frozen=True)
class Formerly:
    """Marks a setting with the value that held before it existed, as `Annotated[float, Formerly(0.0)]`.

    A run or a policy file that is older than the setting gets this value, and not today's default.
    """

    value: Any


class Settings(BaseModel):
    """A group of settings, immutable and validated. A field's docstring is its help on the command line."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, use_attribute_docstrings=True
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        renaming.rename_overrides(cls)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy the settings, with the unchecked changes in `update`."""
        return super().model_copy(update=renaming.renamed(update or {}, type(self)), deep=deep)

    @classmethod
    def model_construct(cls, _fields_set: set[str] | None = None, **values: Any) -> Self:  # type: ignore[override]
        """Make settings of unchecked values."""
        return super().model_construct(_fields_set, **renaming.renamed(values, cls))

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """An older pickle has old names, and lacks newer settings."""
        fresh = self.model_construct(**state["__dict__"])
        given = renaming.renamed(dict.fromkeys(state["__pydantic_fields_set__"]), type(self))
        super().__setstate__(state | {"__dict__": vars(fresh), "__pydantic_fields_set__": set(given)})

    @model_validator(mode="before")
    @classmethod
    def _by_current_names(cls, given: Any) -> Any:
        return renaming.renamed(given, cls) if isinstance(given, Mapping) else given

    @field_validator("*", mode="wrap")
    @classmethod
    def _true_is_not_one(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        value = validate(given)
        several = isinstance(given, list | tuple) and isinstance(value, list | tuple)
        for before, after in zip(given, value) if several else [(given, value)]:
            if isinstance(before, bool) and not isinstance(after, bool):
                raise ValueError(f"it should be a number, not {str(before).lower()}")
        return value
