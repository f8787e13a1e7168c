"""Cutting a list into pages."""


def page_of(count: int, size: int, wanted: int) -> tuple[slice, dict[str, int]]:
    """The places of the items on the wanted page, or on the last if there are fewer, and what the pager shows."""
    pages = max(-(-count // size), 1)
    page = min(wanted, pages)
    return slice((page - 1) * size, page * size), {"count": count, "page": page, "pages": pages}
