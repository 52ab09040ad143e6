"""Hides pyOpenSSL, which the default install lacks, and which Twisted loads wherever it can."""

raise ModuleNotFoundError("No module named 'OpenSSL'", name="OpenSSL")
