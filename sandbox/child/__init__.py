"""Code that runs inside the jail, and the only code that parses or runs a source.

It may import the standard library, RestrictedPython and the plain-data modules beside this package.
"""
