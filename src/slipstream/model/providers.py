"""The names of provider packages: `cncf.kubernetes` is `apache-airflow-providers-cncf-kubernetes`."""

ENTRY_POINT_GROUP = "apache_airflow_provider"
DISTRIBUTION_PREFIX = "apache-airflow-providers-"
PACKAGE = "airflow.providers"
# Folders that several providers share, so that each has a name in two parts.
FAMILIES = ("apache", "atlassian", "cncf", "common", "dbt", "ibm", "microsoft")


def short_name(name: str) -> str:
    """From any spelling of a provider's name, or of its distribution's."""
    words = name.lower().replace("_", "-").replace(".", "-").removeprefix(DISTRIBUTION_PREFIX)
    return words.replace("-", ".", 1) if words.partition("-")[0] in FAMILIES else words


def distribution_name(name: str) -> str:
    return DISTRIBUTION_PREFIX + short_name(name).replace(".", "-")


def install_command(name: str) -> str:
    return f"slipstream providers install {short_name(name)}"


def why_missing(module: str) -> str:
    """What to tell someone whose import of a module under `airflow` has failed."""
    parts = module.removeprefix(f"{PACKAGE}.").split(".")
    if not module.startswith(f"{PACKAGE}.") or parts[0] == "standard":
        return f"Slipstream does not support the module {module}."
    length = 2 if parts[0] in FAMILIES else 1
    name = ".".join(parts[:length])
    if len(parts) > length:
        return f"The installed version of the {name} provider has no module {module}."
    return f"The {name} provider is not installed. Install it with: {install_command(name)}"
