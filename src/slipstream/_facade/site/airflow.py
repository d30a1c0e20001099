"""`import airflow`, where no real Airflow is installed. A .pth file puts this folder last on the path.

It is a module and not a package, because a real Airflow would adopt a package's folder as part of itself.
"""

from slipstream._facade import install

install()
