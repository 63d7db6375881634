"""The Python side of the `python` runtime. It needs Python 3.8 and NumPy, and never imports kilter."""


class Refusal(Exception):
    """An error whose text is written for the user."""


def summary_of(error: BaseException) -> str:
    """The type and first line of an exception: libraries follow that with pages of advice."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:400]}" if lines else type(error).__name__
