"""A model's summary in a notebook."""

from duckbayes.model.kernel import Model
from duckbayes.model.stored import StoredModel
from duckbayes.presentation.pages import get_environment


def render_summary(model: Model, stored: StoredModel) -> str:
    """Return a table of the rows, classes and columns, and the held-out metrics if there are any."""
    roles: dict[str, list[str]] = {}
    for column in stored["columns"].to_pylist():
        roles.setdefault(column["role"], []).append(column["name"])
    classes = stored["classes"].sort_by([("n", "descending")]).to_pylist()
    [header] = stored["versions"].to_pylist()
    template = get_environment().get_template("summary.html")
    return template.render(model=model, header=header, classes=classes, roles=roles)
