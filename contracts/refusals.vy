#pragma version 0.4.3
"""
@title Revert strings that carry their figures
@notice Vyper evaluates an assert's reason only on failure, so a passing check pays nothing.
"""


@internal
@pure
def over(name: String[32], actual: uint256, limit: uint256) -> String[193]:
    return concat(name, ": ", uint2str(actual), " > ", uint2str(limit))


@internal
@pure
def under(name: String[32], actual: uint256, limit: uint256) -> String[193]:
    return concat(name, ": ", uint2str(actual), " < ", uint2str(limit))
