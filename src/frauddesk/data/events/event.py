"""One transaction, typed as a row of `Transactions` is."""

from dataclasses import dataclass, replace

from frauddesk.data.schema import Schema
from frauddesk.errors import InputError

Value = str | float | int | None


@dataclass(slots=True)
class Event:
    id: str | None
    time: int
    amount: float | None
    values: dict[str, Value]  # the schema's columns
    declined: bool = False  # by someone else, so that silence about it means nothing

    def spelled_for(self, schema: Schema) -> "Event":
        """A stored transaction was read by some bundle, which may spell categories otherwise."""
        own = {
            name: column.spelling.one(value)
            for name, column in schema.columns.items()
            if column.spelling and isinstance(value := self.values.get(name), str)
        }
        return replace(self, values=self.values | own) if own else self

    def agrees_with(self, other: "Event") -> bool:
        """Whether both are one transaction. Bundles differ in their columns, so only those that
        both have count."""
        return (self.time, self.amount) == (other.time, other.amount) and all(
            other.values.get(name, value) == value for name, value in self.values.items()
        )


class FieldError(InputError):
    """One field of a request is wrong."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem


class ConflictError(FieldError):
    """An id is already taken by something else."""
